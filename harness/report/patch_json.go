package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MarshalJSON writes an empty list as [], never as null.
func (p Patch) MarshalJSON() ([]byte, error) {
	type plain Patch // has no MarshalJSON method, so json.Marshal does not recurse

	p.Files, p.Lines = append([]ChangedFile{}, p.Files...), append([]ChangedLine{}, p.Lines...)
	for i, line := range p.Lines {
		if line.Checks == nil {
			p.Lines[i].Checks = []string{}
		}
	}
	return json.Marshal(plain(p))
}

func (p *Patch) validate() error {
	seen := map[position]bool{}
	for _, line := range p.Lines {
		switch {
		case line.File == "" || line.Line < 0:
			return fmt.Errorf("the patch has a line with an invalid file name or number: %q, line %d",
				line.File, line.Line)
		case !slices.Contains(lineStates, line.State):
			return fmt.Errorf("%s:%d has the unknown state %q", line.File, line.Line, line.State)
		case seen[line.position()]:
			return fmt.Errorf("%s:%d is in the patch twice", line.File, line.Line)
		}
		seen[line.position()] = true
	}

	for _, file := range p.Files {
		if err := file.validate(); err != nil {
			return err
		}
	}

	if p.Before == nil {
		return nil
	} else if p.Before.Patch != nil {
		return errors.New("the results at the base have a patch of their own")
	} else if err := p.Before.validate(); err != nil {
		return fmt.Errorf("at the base, %w", err)
	}
	return nil
}

func (f ChangedFile) validate() error {
	if f.name() == "" {
		return errors.New("the patch has a file with no path")
	}

	for _, hunk := range f.Hunks {
		for _, line := range hunk.Lines {
			if strings.IndexAny(line, " +-") != 0 {
				return fmt.Errorf("the diff of %s has a line that does not begin with a space, + or -", f.name())
			}
		}
	}
	return nil
}
