package build

import (
	"context"
	"os"
	"path/filepath"
)

// Inspect returns what the compiler makes of some C when flags such as -E or -c stop it early.
// Nothing is cached: the answers are many, and each takes only a moment.
func (t Toolchain) Inspect(ctx context.Context, text string, headers []Headers, flags ...string) ([]byte, error) {
	const source, answer = "question.c", "answer"
	work, err := t.Compiler.Cache.TempDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(work)
	err = t.Compiler.runIn(ctx, work, step{name: source, sources: sources{source: []byte(text)}, command: func(inside func(string) string, _ string) []string {
		return append(t.compileArgs(Spec{Source: source, Plain: true, Headers: headers, Flags: flags}, inside), "-o", answer)
	}})
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(work, answer))
}
