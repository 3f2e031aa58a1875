//go:build mutants

package mutants_test

import (
	"flag"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

var (
	sampleSize = flag.Uint("sample", 30, "how many generated mutants to try in each libc")
	sampleSeed = flag.Uint64("seed", 1, "the seed that selects the generated mutants")
)

var mutatedLibcs = []struct {
	group
	files []mutatedFile
}{
	{muslARM64, []mutatedFile{
		{file: "src/env/__init_tls.c", wholeFunctions: "__copy_tls", mixedFunctions: "static_init_tls"},
		{file: "src/env/__reset_tls.c", wholeFunctions: "__reset_tls"},
		{file: "src/thread/pthread_create.c", mixedFunctions: "__pthread_create"},
		{
			file: "ldso/dynlink.c", wholeFunctions: "update_tls_size install_new_tls",
			mixedFunctions: "do_relocs map_library load_library __dls2b __dls3 dlopen do_dlsym dl_iterate_phdr",
		},
	}},
	{glibcARM64, []mutatedFile{
		{file: "elf/dl-tls.c", wholeFunctions: `_dl_tls_static_surplus_init _dl_assign_tls_modid _dl_count_modids
			_dl_determine_tlsoffset allocate_dtv _dl_allocate_tls_storage _dl_resize_dtv _dl_allocate_tls_init
			_dl_deallocate_tls allocate_dtv_entry allocate_and_init _dl_update_slotinfo tls_get_addr_tail
			update_get_addr __tls_get_addr _dl_tls_get_addr_soft _dl_tls_initial_modid_limit_setup
			_dl_add_to_slotinfo init_one_static_tls _dl_init_static_tls`},
		{file: "elf/dl-open.c", wholeFunctions: "resize_tls_slotinfo update_tls_slotinfo"},
		{file: "elf/dl-close.c", wholeFunctions: "remove_slotinfo", mixedFunctions: "_dl_close_worker"},
		{file: "elf/dl-reloc.c", wholeFunctions: "_dl_try_allocate_static_tls _dl_allocate_static_tls"},
	}},
}

// smokeCheck runs first, by itself. If a mutation makes every program hang at start-up, the test then waits for only
// one timeout, and not for that of every check.
const smokeCheck = "tls/model-local-exec"

type mutationResult string

const (
	caught      mutationResult = "caught"
	survived    mutationResult = "survived"
	notCompiled mutationResult = "did not compile"
	notTested   mutationResult = "could not test"
)

// TestMutation runs the suites on a sample of generated mutants (a libc with one statement changed), and lists the
// mutants that no check catches.
func TestMutation(t *testing.T) {
	counts := [][]string{
		{"libc", "generated", string(caught), string(survived), string(notCompiled), string(notTested)},
	}
	survivors := [][]string{{"libc", "survivor"}}

	for _, libc := range mutatedLibcs {
		t.Run(libc.name, func(t *testing.T) {
			tree := libc.unpack(t)
			all := generate(t, tree, libc.files)
			byResult := tryMutations(t, tree, sample(all, *sampleSize, *sampleSeed))

			row := []string{libc.name, strconv.Itoa(len(all))}
			for _, result := range []mutationResult{caught, survived, notCompiled, notTested} {
				row = append(row, strconv.Itoa(len(byResult[result])))
			}
			counts = append(counts, row)

			for _, m := range byResult[survived] {
				survivors = append(survivors, []string{libc.name, m.String()})
			}
		})
	}
	fmt.Print("\n", report.Table(survivors), "\n", report.Table(counts), "\n")
}

func generate(t *testing.T, tree *groupTree, files []mutatedFile) (all []mutation) {
	t.Helper()
	for _, f := range files {
		mutations, err := f.mutations(readSource(t, tree.Tree, f.file))
		NewWithT(t).Expect(mutations, err).NotTo(BeEmpty(), f.file)
		all = append(all, mutations...)
	}
	return all
}

func tryMutations(t *testing.T, tree *groupTree, mutations []mutation) map[mutationResult][]mutation {
	t.Helper()
	byResult := map[mutationResult][]mutation{}
	for i, m := range mutations {
		t.Run(fmt.Sprintf("%d-%s:%d", i+1, path.Base(m.file), m.line), func(t *testing.T) {
			result := notTested
			defer func() { // also after t.Fatal
				byResult[result] = append(byResult[result], m)
				fmt.Printf("%s: %s\n", result, m)
			}()

			result = tryMutation(t, tree, m)
		})
	}
	return byResult
}

func tryMutation(t *testing.T, tree *groupTree, m mutation) mutationResult {
	t.Helper()
	tree.runUnpatchedOnce(t, "tls", "errno")
	restoreAtEnd(t, tree.Tree, m.file)
	writeSource(t, tree.Tree, m.file, m.applyTo(readSource(t, tree.Tree, m.file)))

	for _, selection := range []string{smokeCheck, "tls", "errno"} {
		results := tree.run(t, selection)
		if failures := newFailures(tree.unpatchedResults, results); len(failures) > 0 {
			t.Log("caught by", mutantResult{caughtBy: failures}.summary())
			return caught
		}

		if hasCompileError(results, m.file) {
			return notCompiled
		}
		if reportErrors(t, results) {
			return notTested
		}
	}
	return survived
}

// hasCompileError reports whether the compiler rejected the mutated file. It looks for the compiler's message about
// that file, so that other errors are not mistaken for this one.
func hasCompileError(results *report.Results, file string) bool {
	message := regexp.MustCompile(regexp.QuoteMeta(path.Base(file)) + `:\d+:\d+: error: `)
	return slices.ContainsFunc(results.Results, func(r report.Result) bool {
		return r.Outcome == report.Error && message.MatchString(r.Message)
	})
}
