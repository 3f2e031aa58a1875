package statictls

import (
	"errors"
	"os"

	"github.com/ianlancetaylor/demangle"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// culprits follows a refusal back to source code.
type culprits struct {
	system  *System
	sources map[*library]*elffile.Source
	opened  []*os.File
}

// blame names the variables and the instructions behind the refusal.
func (q *inquiry) blame(failure *Failure) (err error) {
	const mostAccesses, mostSites, mostVariables = 4, 2, 3
	c := culprits{system: q.System, sources: map[*library]*elffile.Source{}}
	defer func() {
		for _, file := range c.opened {
			err = errors.Join(err, file.Close())
		}
	}()
	for _, r := range q.stages[q.refused.stage].requests {
		if r.definer != q.refused.definer || r.access.Model != elffile.InitialExec || len(failure.Accesses) == mostAccesses {
			continue
		}
		source, err := c.sourceOf(r.by)
		if err != nil {
			return err
		}
		access := Access{Library: r.by.shown(), Variable: readable(source.Variable(r.access))}
		access.Sites, access.SiteCount = source.Sites(r.access, mostSites)
		for i, site := range access.Sites {
			access.Sites[i].Function = readable(site.Function)
		}
		failure.Accesses = append(failure.Accesses, access)
	}
	source, err := c.sourceOf(q.refused.definer)
	if err != nil {
		return err
	}
	variables := source.Variables()
	failure.Variable, failure.Largest = failure.Accesses[0].Variable, variables[:min(len(variables), mostVariables)]
	for i, v := range failure.Largest {
		failure.Largest[i].Name = readable(v.Name)
	}
	return nil
}

// readable demangles a C++ or Rust name.
func readable(symbol string) string {
	const longestSymbol, lengthBits = 1024, 9
	if len(symbol) > longestSymbol {
		return symbol
	}
	return demangle.Filter(symbol, demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(lengthBits))
}

func (c *culprits) sourceOf(lib *library) (*elffile.Source, error) {
	if known := c.sources[lib]; known != nil {
		return known, nil
	}
	file, err := os.Open(lib.place.Host)
	if err != nil {
		return nil, err
	}
	c.opened = append(c.opened, file)
	source, err := elffile.ReadSource(file, lib.place.Info.Size())
	if err != nil {
		return nil, err
	}
	if debug, err := c.system.Root.Find(source.DebugFile()); err == nil && debug.Info.Mode().IsRegular() {
		if file, err := os.Open(debug.Host); err == nil {
			c.opened = append(c.opened, file)
			source.UseNames(file, debug.Info.Size())
		}
	}
	c.sources[lib] = source
	return source, nil
}
