package statictls_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/statictls"
)

// forEachGlibc runs a test with the host's native glibc and its 32-bit one. The tests trace testdata/watch/host.c,
// whose arguments are steps: open:FILE and try:FILE call dlopen, and close:N closes the handle with index N.
func forEachGlibc(t *testing.T, test func(hostPrograms)) {
	t.Helper()
	for _, compiler := range []string{"cc", "cc -m32"} {
		t.Run(compiler, func(t *testing.T) { test(newHostPrograms(t, compiler)) })
	}
}

func TestWatchNamesTheRefusedLibrary(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.buildInitialExecLibs(1024, "a.so", "b.so")

		for _, steps := range []string{
			"open:./a.so open:./b.so",
			"open:./a.so try:./b.so",
			"open:./a.so fork open:./b.so",
			"timer open:./a.so open:./b.so",
			"open:./b.so exec ./host open:./a.so open:./b.so",
			"try:./missing.so open:./a.so open:./a.so close:0 open:./b.so",
		} {
			w := h.watchSteps(steps)
			h.Expect(refusedLibrary(w)).To(Equal("./b.so"), steps)
			h.Expect(w.Status()).To(Equal(report.Failed))
			h.Expect(w.String()).To(ContainSubstring("used by    a.so"))
		}

		const script = "./host open:./a.so open:./b.so >/dev/null\ntrue\n"
		h.Expect(os.WriteFile("script", []byte(script), 0o755)).To(Succeed())
		w, _ := h.watch(h.command("./script"))
		h.Expect(refusedLibrary(w)).To(Equal("./b.so"))
	})
}

func TestWatchReportsTheFreeBytes(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.buildInitialExecLibs(1024, "a.so", "b.so")
		// The macro makes block.c call address() without defining it, so the dlopen fails for an undefined symbol.
		h.buildLibrary("undefined.so", "-Daddress=address(void); void *call(void) { return address(); } void *unused",
			"-DBYTES=16", "-DLINKAGE=static")
		withoutLoads := h.watchSteps("")

		for _, steps := range []string{
			"open:./a.so", "open:./a.so close:0", "open:./a.so close:0 open:./b.so", "try:./undefined.so open:./a.so",
		} {
			w := h.watchSteps(steps)
			h.Expect(w.Status()).To(Equal(report.Passed), steps)
			h.Expect(withoutLoads.FreeBytes-w.FreeBytes).To(BeNumerically("~", 1024, 15), steps)
			h.Expect(openSteps(w)).NotTo(ContainElement(HaveField("Name", "./undefined.so")))
		}
	})
}

func TestWatchSeesClosesNamespacesAndUse(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.buildInitialExecLibs(640, "a.so", "b.so", "c.so")
		h.Expect(refusedLibrary(h.watchSteps("open:./a.so open:./b.so close:1 open:./c.so"))).To(BeEmpty())
		h.Expect(refusedLibrary(h.watchSteps("open:./a.so open:./b.so close:0 open:./c.so"))).To(Equal("./c.so"))

		w := h.watchSteps("namespace:./a.so namespace:./a.so namespace:./a.so")
		h.Expect(refusedLibrary(w)).To(Equal("./a.so"))
		h.Expect(openSteps(w)).To(HaveExactElements(
			HaveField("Namespace", 1), HaveField("Namespace", 2), HaveField("Namespace", 3)))

		h.buildLibrary("definer.so", "-DBYTES=1024", "-DLINKAGE=")
		h.buildLibrary("user.so", "-ftls-model=initial-exec")
		h.Expect(refusedLibrary(h.watchSteps("open:./definer.so global:./definer.so open:./user.so"))).To(BeEmpty())
		h.Expect(refusedLibrary(h.watchSteps("global:./definer.so use:0 open:./user.so"))).To(Equal("./definer.so"))
	})
}

func TestWatchSeesTheFlagsOfConcurrentLoads(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.buildInitialExecLibs(64, "t0.so", "t1.so", "t2.so", "t3.so", "t4.so", "t5.so", "t6.so", "t7.so")
		for range 5 {
			h.Expect(openSteps(h.watchSteps("timer threads:./t"))).
				To(And(HaveLen(8), HaveEach(HaveField("Global", true))))
		}
	})
}

func TestWatchKeepsFilesThatChange(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(1024, "a.so", "b.so")
	h.buildInitialExecLibs(16, "small.so")

	w, _ := h.watch(h.command("./host", "shell:cp small.so x.so", "open:./x.so", "close:0", "shell:cp a.so x.so",
		"open:./x.so", "shell:rm x.so; cp b.so y.so", "try:./y.so", "shell:rm y.so"))
	h.Expect(refusedLibrary(w)).To(Equal("./y.so"))
	h.Expect(fixKinds(w.Fixes)).To(And(ContainElement(statictls.Tune), Not(ContainElement(statictls.Preload))))

	w, _ = h.watch(h.command("./host", "open:./a.so", "shell:mkdir d; cp b.so d", "chdir:d", "open:./b.so"))
	h.Expect(refusedLibrary(w)).To(And(HavePrefix("/"), HaveSuffix("/d/b.so")))
}

func TestWatchSupportsMusl(t *testing.T) {
	h := newHostPrograms(t, "musl-gcc")
	h.buildLibrary("definer.so", "-DBYTES=16", "-DLINKAGE=")
	h.buildLibrary("user.so", "-ftls-model=initial-exec")

	h.Expect(h.watchSteps("open:./definer.so try:./user.so try:./missing.so").Status()).To(Equal(report.Passed))
	w, _ := h.watch(h.command("./host", "global:./definer.so", "try:./user.so", "try:./missing.so", "shell:rm user.so"))
	h.Expect(refusedLibrary(w)).To(Equal("./definer.so"))
	h.Expect(w.Process.Messages).To(HaveExactElements(ContainSubstring("initial-exec TLS resolves to dynamic")))
}

func TestWatchReportsTheLoadersResultIfTheModelDisagrees(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(2048, "large.so")

	// abilab keeps no copy of a library over 1 MiB. If the command overwrites one, the prediction uses the wrong file.
	h.buildInitialExecLibs(16, "small.so")
	h.Expect(os.Truncate("large.so", 2<<20)).To(Succeed())
	c := h.command("sh", "-c", "cp large.so x.so; ./host open:./x.so; status=$?; cp small.so x.so; exit $status")

	w, err := c.Watch()
	h.Expect(err).NotTo(HaveOccurred())
	h.Expect(refusedLibrary(w)).To(Equal("./x.so"))
	h.Expect(w.Status()).To(Equal(report.Failed))
	h.Expect(w.String()).To(ContainSubstring("model DISAGREES"))
}

func TestSavedTraceNeedsNoOtherFile(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.buildInitialExecLibs(1024, "a.so", "b.so")
	traceFile := filepath.Join(t.TempDir(), "trace.json")
	answers := []*statictls.Watched{h.watchSteps("open:./a.so"), h.watchSteps("open:./a.so open:./b.so")}
	t.Chdir(t.TempDir())

	for _, w := range answers {
		h.Expect(w.Save(traceFile)).To(Succeed())
		reloaded, err := statictls.ReadTrace(traceFile)
		h.Expect(err).NotTo(HaveOccurred())
		h.Expect(reloaded.String()).To(Equal(w.String()))
		h.Expect(reloaded.Status()).To(Equal(w.Status()))
	}
}
