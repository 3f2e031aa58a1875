package statictls

import (
	"os"

	"github.com/ianlancetaylor/demangle"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
)

// symbolizerCache opens the symbols and debug information of each library once.
type symbolizerCache struct {
	rootFS      *RootFS
	symbolizers map[*library]*elffile.Symbolizer
	openFiles   []*os.File
}

func newSymbolizerCache(root *RootFS) *symbolizerCache {
	return &symbolizerCache{rootFS: root, symbolizers: map[*library]*elffile.Symbolizer{}}
}

func (c *symbolizerCache) close() {
	for _, file := range c.openFiles {
		file.Close()
	}
}

// maxSites limits how many of the instructions that use one TLS relocation are shown.
const maxSites = 2

// describeFailure adds to failure the TLS variables and the instructions that made the loader refuse a load.
func (an *analysis) describeFailure(failure *Failure) error {
	const maxAccesses, maxVariables = 4, 3
	c := newSymbolizerCache(an.RootFS)
	defer c.close()

	for _, r := range an.stages[an.refused.stage].requests {
		if r.definer != an.refused.definer || r.access.Model != elffile.InitialExec ||
			len(failure.Accesses) == maxAccesses {
			continue
		}

		symbolizer, err := c.symbolizerOf(r.requester)
		if err != nil {
			return err
		}

		access := Access{Library: r.requester.displayName(), Variable: demangled(symbolizer.Variable(r.access))}
		access.Sites, access.SiteCount = symbolizer.Sites(r.access, maxSites)
		demangleFunctions(access.Sites)
		failure.Accesses = append(failure.Accesses, access)
	}

	symbolizer, err := c.symbolizerOf(an.refused.definer)
	if err != nil {
		return err
	}

	variables := symbolizer.Variables()
	failure.Variable, failure.Largest = failure.Accesses[0].Variable, variables[:min(len(variables), maxVariables)]
	for i, v := range failure.Largest {
		failure.Largest[i].Name = demangled(v.Name)
	}
	return nil
}

func demangleFunctions(sites []elffile.Site) {
	for i, site := range sites {
		sites[i].Function = demangled(site.Function)
	}
}

// demangled returns the source form of a C++ or Rust name.
func demangled(symbol string) string {
	const maxSymbol, lengthBits = 1024, 9 // the result has at most 1<<lengthBits bytes
	if len(symbol) > maxSymbol {
		return symbol
	}
	return demangle.Filter(symbol, demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(lengthBits))
}

func (c *symbolizerCache) symbolizerOf(lib *library) (*elffile.Symbolizer, error) {
	if known := c.symbolizers[lib]; known != nil {
		return known, nil
	}

	file, err := os.Open(lib.resolved.Host)
	if err != nil {
		return nil, err
	}

	c.openFiles = append(c.openFiles, file)
	symbolizer, err := elffile.NewSymbolizer(file, lib.resolved.Info.Size())
	if err != nil {
		return nil, err
	}

	debugFile, err := c.rootFS.resolver.Find(symbolizer.DebugFile())
	if err == nil && debugFile.Info.Mode().IsRegular() {
		if file, err := os.Open(debugFile.Host); err == nil {
			c.openFiles = append(c.openFiles, file)
			symbolizer.LoadSymbols(file, debugFile.Info.Size())
		}
	}

	c.symbolizers[lib] = symbolizer
	return symbolizer, nil
}
