package statictls_test

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/statictls"
)

func TestPreloadAdviceNamesOneProgramIfItWouldBreakTheShell(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildLibrary("libneeded.so", "-DBYTES=16", "-DLINKAGE=static")
	h.buildLibrary("large.so", "-DBYTES=4096", "-DLINKAGE=static", "-ftls-model=initial-exec",
		"-Daddress=other", "-L.", "-Wl,--no-as-needed", "-lneeded")
	h.buildInitialExecLibs(4096, "libtsan.so.9")

	for script, whyUnsafe := range map[string]string{
		"LD_LIBRARY_PATH=. ./host open:./large.so": "lacks a dependency: libneeded.so",
		"./host open:./libtsan.so.9":               "a sanitizer can crash",
	} {
		w, _ := h.watch(h.command("sh", "-c", script))
		h.Expect(adviceByKind(w.Prediction)[statictls.Preload]).
			To(MatchRegexp("not for the whole command: .*" + whyUnsafe))
	}
}

func TestWatchedPreloadWorksInEveryFolder(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(4096, "large.so")
	folder, err := os.Getwd()
	h.Expect(err).NotTo(HaveOccurred())
	h.Expect(adviceByKind(h.watchSteps("open:./large.so").Prediction)[statictls.Preload]).
		To(HaveSuffix("=" + folder + "/large.so"))
}

func TestPreloadOfOneOfManyCopiesNeedsARerun(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(640, "a.so", "b.so", "c.so", "d.so")

	c := h.command("./host", "open:./a.so", "open:./b.so", "open:./c.so", "open:./d.so")
	w, _ := h.watch(c)
	h.Expect(w.Prediction).To(withholdFix(statictls.Preload, "one more would fail again"))
	h.Expect(w.String()).To(ContainSubstring("every load so far fit"))

	c.Verify = true
	w, _ = h.watch(c)
	h.Expect(adviceByKind(w.Prediction)[statictls.Preload]).To(MatchRegexp("/c.so:.*/d.so$"))
}

func TestWatchNotesAnEnvironmentThatIsNotPassedOn(t *testing.T) {
	const note = "does not pass on its environment"
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(4096, "large.so")

	w, _ := h.watch(h.command("env", "-i", "./host", "open:./large.so"))
	h.Expect(w.String()).To(ContainSubstring(note))
	h.Expect(h.watchSteps("open:./large.so").String()).NotTo(ContainSubstring(note))
}
