package statictls

import (
	"fmt"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/elffile"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/target"
)

// localExecIn returns the addresses of a library's local-exec accesses, which wrongly reach the TLS of another file
// and not the library's own. The result is cached.
func (root *RootFS) localExecIn(p *process, lib *library) (addresses []uint64, err error) {
	name := lib.resolved.Path
	if p.libc.ABI != target.ARM64 || lib.Program || lib.Block.Size == 0 || p.scenario.edits[name].Model != "" {
		return nil, nil
	}

	// Local-exec code works if the library has the first block of static TLS, because the linker computes local-exec
	// offsets for a program, whose block is always the first.
	first := slices.IndexFunc(p.initialLibs, func(lib *library) bool { return lib.Block.Size > 0 })
	if first >= 0 && p.initialLibs[first] == lib {
		return nil, nil
	}

	addresses, isCached := root.localExec[name]
	if !isCached {
		if addresses, err = parseFile(root, lib.resolved, elffile.FindLocalExec); err != nil {
			return nil, fmt.Errorf("%s %w", lib.displayName(), err)
		}
		root.localExec[name] = addresses
	}
	return addresses, nil
}

// reportLocalExec lists the libraries that have local-exec code. If no load fails for another reason, it reports
// the first of them as the failure.
func (an *analysis) reportLocalExec(p *Prediction) error {
	symbolizers := newSymbolizerCache(an.RootFS)
	defer symbolizers.close()

	edits, names := map[string]elffile.Edit{}, []string{}
	for _, s := range an.stages {
		for _, lib := range s.mapped {
			addresses, err := an.localExecIn(an.process, lib)
			if err != nil {
				return err
			} else if _, isListed := edits[lib.resolved.Path]; isListed || len(addresses) == 0 {
				continue
			}

			symbolizer, err := symbolizers.symbolizerOf(lib)
			if err != nil {
				return err
			}

			sites := symbolizer.SitesAt(addresses[:min(len(addresses), maxSites)])
			demangleFunctions(sites)
			p.LocalExec = append(p.LocalExec,
				Access{Library: lib.displayName(), Sites: sites, SiteCount: len(addresses)})
			edits[lib.resolved.Path], names = elffile.Edit{Model: elffile.Traditional}, append(names, lib.displayName())

			if p.Failure == nil {
				p.Verdict, p.Failure = Fails, &Failure{
					Load: rootfs.StripHostMount(s.name), LibraryInError: lib.displayName(), Cause: causeLocalExec,
					StaticBlock: StaticBlock{Block: lib.block(), ForcedBy: lib.displayName()}, Accesses: p.LocalExec,
				}
			}
		}
	}

	if an.refused == nil && len(names) > 0 {
		p.Fixes = an.fixWithEdits(Rebuild, "rebuild "+strings.Join(names, " and ")+
			" with every object compiled as position-independent code for a library, and none as local-exec", edits)
	}
	return nil
}
