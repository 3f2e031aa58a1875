//go:build mutants

package mutants_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

// errnoWithBug shares one errno between all threads, but only in a build with -DBUG.
const errnoWithBug = `#include <errno.h>
#include "pthread_impl.h"

int *__errno_location(void)
{
#ifdef BUG
	static int shared;
	return &shared;
#else
	return &__pthread_self()->errno_val;
#endif
}

weak_alias(__errno_location, ___errno_location);
`

func muslWithBug(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "musl")
	labtest.MustRun(t, "cp", "-a", labtest.Musl.Unpack(t, "mutants", *sourcesDir).Dir, dir)
	NewWithT(t).Expect(os.WriteFile(dir+"/src/errno/__errno_location.c", []byte(errnoWithBug), 0o644)).To(Succeed())
	return dir
}

// checkTree runs one check on a musl tree, for the host's ABI, and requires that the tree is not written to. It returns
// the description of the tested libc from results.json.
func checkTree(t *testing.T, dir string, want report.Status) report.Inputs {
	t.Helper()
	g := NewWithT(t)
	before, err := build.StampKey(dir) // changes if any file in dir changes
	g.Expect(err).NotTo(HaveOccurred())

	results := run(t, "errno/threads-isolated", "--libc", dir, "--abi", runtime.GOARCH)
	g.Expect(results.Status()).To(Equal(want), results.Text())
	g.Expect(build.StampKey(dir)).To(Equal(before), "the tree was written to")
	return results.Inputs["trixie/"+runtime.GOARCH+"/"+runtime.GOARCH+"/musl"]
}

func TestMuslBuiltInItsTreeIsReusedOnlyIfUpToDate(t *testing.T) {
	g, dir := NewWithT(t), muslWithBug(t)
	runInTree := func(script string) { labtest.MustRun(t, "sh", "-ec", `cd "$0"; `+script, dir) }

	runInTree(`./configure CC=gcc CFLAGS='-O0 -DBUG'`)
	g.Expect(checkTree(t, dir, report.Failed).LibcCompiler).To(MatchRegexp(`^GCC.*, CFLAGS=-O0 -DBUG$`))

	// This make overrides CFLAGS, and so leaves out the bug. config.mak still has -DBUG, so the check passes only if
	// abilab uses the tree's own build and does not rebuild it.
	runInTree(`make -j"$(nproc)" CFLAGS=-O0`)
	g.Expect(cache.HashFile(dir + "/lib/libc.so")).To(Equal(checkTree(t, dir, report.Passed).LibcSHA256))

	runInTree(`echo >> src/errno/__errno_location.c`)
	checkTree(t, dir, report.Failed)

	// The #undef fixes the source. musl's Makefile does not track this header, so the tree's own build still has the
	// bug. The check passes only if abilab notices that and rebuilds.
	runInTree(`make -j"$(nproc)"; echo '#undef BUG' >> src/include/errno.h; make`)
	checkTree(t, dir, report.Passed)
}

func TestMuslSourceTreeIsBuiltWithCCAndCFLAGS(t *testing.T) {
	g, dir := NewWithT(t), muslWithBug(t)
	wrapper := filepath.Join(t.TempDir(), "cc")
	g.Expect(os.WriteFile(wrapper, []byte("#!/bin/sh\nexec gcc -DBUG \"$@\"\n"), 0o755)).To(Succeed())

	t.Setenv("CFLAGS", "-O0 -DBUG")
	g.Expect(checkTree(t, dir, report.Failed).LibcCompiler).To(HaveSuffix(", CFLAGS=-O0 -DBUG"))

	t.Setenv("CFLAGS", "-O0")
	t.Setenv("CC", wrapper)
	checkTree(t, dir, report.Failed)
}
