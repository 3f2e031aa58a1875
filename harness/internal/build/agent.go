package build

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/abilab-dev/abilab/fixtures"
	"github.com/abilab-dev/abilab/harness/target"
)

// Agent builds the agent, which is the init process of a QEMU guest and runs programs for abilab. The kernel's headers
// are in uapi.Dir/usr/include.
func (c Compiler) Agent(ctx context.Context, arch target.Arch, uapi CachedDir) (Artifact, error) {
	files, err := fs.Glob(fixtures.Harness, "agent/*.c")
	if err != nil {
		return Artifact{}, err
	}

	agentSources, err := readSources(fixtures.Harness, files...)
	if err != nil {
		return Artifact{}, err
	}

	const output = "init"
	return c.run(ctx, step{name: output, sources: agentSources, outputs: output, inputs: []string{uapi.Key},
		command: func(toolboxPath pathMapper, _ string) []string {
			include := filepath.Join(uapi.Dir, "usr/include")
			return slices.Concat([]string{c.Command}, warningFlags, files, []string{
				"-std=gnu11", "-O2", "-ffreestanding", "-fno-stack-protector", "-fno-pie", "-fno-use-linker-plugin",
				"-nostdinc", "-isystem", toolboxPath(filepath.Join(include, arch.Native().Info().Multiarch)),
				"-isystem", toolboxPath(include), "-nostdlib", "-static", "-o", output,
			})
		}})
}
