package build

import (
	"context"
	"os"
	"path/filepath"
)

// Inspect compiles C text with flags such as -E or -c, and returns the output file's content. The output is large and
// quick to make, so it is cached only if t.CachesInspections is set.
func (t Toolchain) Inspect(ctx context.Context, text string, headers []CachedDir, flags ...string) ([]byte, error) {
	const source, output = "inspect.c", "output"
	t.Libc = t.Libc.ForDynamicLink()
	s := step{name: source, sources: sources{source: []byte(text)}, outputs: output, inputs: []string{t.Libc.Key}}
	for _, h := range headers {
		s.inputs = append(s.inputs, h.Key)
	}

	s.command = func(toolboxPath pathMapper, _ string) []string {
		spec := Spec{Source: source, CompilerDefaults: true, Headers: headers, Flags: flags}
		return append(t.compileArgs(spec, toolboxPath), "-o", output)
	}

	if t.CachesInspections && !t.Compiler.uncached {
		entry, err := t.Compiler.run(ctx, s)
		if err != nil {
			return nil, err
		}
		return os.ReadFile(filepath.Join(filepath.Dir(entry.Path), output))
	}

	workDir, err := t.Compiler.Cache.TempDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(workDir)

	if err := t.Compiler.runIn(ctx, workDir, s); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(workDir, output))
}
