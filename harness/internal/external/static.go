package external

import (
	"context"
	"debug/elf"
	"path/filepath"
	"slices"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/target"
)

// staticLibc returns the libc that a static program contains. It returns "" if it finds neither the ABI note of
// glibc's crt1.o nor the symbol of musl's start-up code.
func staticLibc(program string) target.Libc {
	file, err := elf.Open(program)
	if err != nil {
		return "" // isProgram has reported the error
	}
	defer file.Close()

	if file.Section(".note.ABI-tag") != nil {
		return target.Glibc
	}

	symbols, _ := file.Symbols() // a stripped program has none
	if slices.ContainsFunc(symbols, func(s elf.Symbol) bool { return s.Name == "__init_libc" }) {
		return target.Musl
	}
	return ""
}

// staleStaticProgramDetector returns a function that recognises a static program that is older than the source of the
// user's libc. That function returns an error message for such a program, and "" for any other file.
func staleStaticProgramDetector(ctx context.Context, p *provision.Provisioner, t target.Target) func(userFile) string {
	newest := sync.OnceValue(func() hostFile {
		libc, _ := p.Libc(ctx, t) // an error has already failed the target
		return newestSource(libc.SourceTree)
	})

	return func(f userFile) string {
		if !f.isStatic || !t.OwnLibc || newest().info == nil || !f.info.ModTime().Before(newest().info.ModTime()) {
			return ""
		}
		return "it is linked statically and is older than " + newest().path + ", so it cannot test your libc: relink it"
	}
}

// newestSource returns the C or assembly file in a tree that was modified last, or the zero value.
func newestSource(tree string) (newest hostFile) {
	files, _ := walk(tree, maxSearchedFiles) // an installed libc has no source tree
	for _, file := range files {
		isSource := slices.Contains([]string{".c", ".h", ".s", ".S"}, filepath.Ext(file.path))
		if isSource && (newest.info == nil || file.info.ModTime().After(newest.info.ModTime())) {
			newest = file
		}
	}
	return newest
}
