package patches_test

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/report"
)

const (
	muslArgs        = "errno/threads-isolated errno/free-preserves --libc . --abi arm64"
	muslErrnoFile   = "src/errno/__errno_location.c"
	muslErrnoReturn = "return &__pthread_self()->errno_val;"
)

var (
	muslHarmless = patchCase{
		name: "harmless",
		edits: []edit{{muslErrnoFile, muslErrnoReturn,
			"pthread_t self = __pthread_self();\n\treturn &self->errno_val;"}},
		wantStates: stateInEachFile(report.Ran, muslErrnoFile),
		wantOutput: []string{"2 of 2 changed lines ran"},
	}
	muslBreaking = patchCase{
		name:       "breaks a check",
		edits:      []edit{{muslErrnoFile, muslErrnoReturn, "static int shared;\n\treturn &shared;"}},
		wantStatus: report.Failed,
		wantOutput: []string{"errno/threads-isolated: pass -> fail"},
	}
)

func TestMuslPatches(t *testing.T) {
	newCheckout(t, labtest.Musl, muslArgs).test(t, []patchCase{
		muslHarmless,
		muslBreaking,
		{
			name:       "in a function that is never called",
			edits:      []edit{{"src/prng/rand.c", "seed = s-1;", "seed = s-2;"}},
			wantStatus: report.CouldNotTest,
			wantStates: stateInEachFile(report.NotRun, "src/prng/rand.c"),
			wantOutput: []string{"patch not tested"},
		},
		{
			name:       "for another arch",
			edits:      []edit{{"src/thread/riscv64/clone.s", "ecall", "ebreak"}},
			wantStatus: report.CouldNotTest,
			wantStates: stateInEachFile(report.NotBuilt, "src/thread/riscv64/clone.s"),
		},
		{
			name: "header and assembly",
			edits: []edit{
				{"src/malloc/mallocng/meta.h", "return p[-3] & 31;", "return p[-3] % 32;"},
				{"src/thread/aarch64/clone.s", "mov x2,x4", "add x2,x4,#0"},
			},
			wantStates: stateInEachFile(report.Ran, "src/malloc/mallocng/meta.h", "src/thread/aarch64/clone.s"),
		},
		{
			name:       "does not compile",
			edits:      []edit{{muslErrnoFile, "errno_val", "no_such_member"}},
			wantStatus: report.Failed,
			wantOutput: []string{`\ssrc/errno/__errno_location.c:\d+:\d+: error`},
		},
		{name: "empty", wantStatus: report.CouldNotTest, wantOutput: []string{"the patch is empty"}},
	})
}

func TestAnotherEditDoesNotBuildTheBaseAgain(t *testing.T) {
	g, c := NewWithT(t), newCheckout(t, labtest.Musl, muslArgs)
	c.apply(t, muslBreaking)
	c.runAndVerify(t, muslBreaking)

	c.apply(t, muslHarmless)
	g.Expect(c.runAndVerify(t, muslHarmless)).
		To(And(ContainSubstring("rebuilding musl for arm64 with the patch"), Not(ContainSubstring("arm64 at HEAD"))))
}

func TestMergedShardsGiveTheVerdictOfAFullRun(t *testing.T) {
	g, c, out := NewWithT(t), newCheckout(t, labtest.Musl, muslArgs), t.TempDir()
	c.apply(t, muslHarmless)
	for _, shard := range []string{"1", "2"} {
		c.run(t, "--base", "HEAD", "--shard", shard+"/2", "--out", out+"/"+shard)
		g.Expect(filepath.Glob(out + "/" + shard + "/base/console/*.log")).To(HaveLen(1))
	}

	g.Expect(labtest.MustRun(t, abilab, "report", out+"/1", out+"/2")).To(ContainSubstring("2 of 2 changed lines ran"))
}

func TestBaseFlagUsageErrors(t *testing.T) {
	g, c := NewWithT(t), newCheckout(t, labtest.Musl, "--out "+t.TempDir())
	notACheckout, kernelTree := t.TempDir(), t.TempDir()
	labtest.MustRun(t, "sh", "-ec", `mkdir $0/ldso $1/init; touch $0/ldso/dynlink.c $1/Kconfig $1/init/main.c`,
		notACheckout, kernelTree)

	for message, args := range map[string][]string{
		"--base is empty":         {"--libc", ".", "--base="},
		"is not a commit":         {"--libc", ".", "--base", "no-such-branch"},
		"needs a git checkout":    {"--libc", notACheckout, "--base", "HEAD"},
		"needs your source tree":  {"--base", "HEAD"},
		"leave out --baseline":    {"--libc", ".", "--base", "HEAD", "--baseline", "old"},
		"both name a source tree": {"--libc", ".", "--kernel", kernelTree, "--base", "HEAD"},
	} {
		status, output := c.run(t, args...)
		g.Expect(status).To(Equal(report.BadUsage), output)
		g.Expect(output).To(ContainSubstring(message))
	}
}
