package statictls_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/statictls"
)

func forEachGlibc(t *testing.T, test func(hostPrograms)) {
	t.Helper()
	for _, compiler := range []string{"cc", "cc -m32"} {
		t.Run(compiler, func(t *testing.T) { test(newHostPrograms(t, compiler)) })
	}
}

func TestWatchNamesTheRefusedLibrary(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.initialExec(1024, "a.so", "b.so")

		for _, steps := range []string{
			"open:./a.so open:./b.so",
			"open:./a.so try:./b.so",
			"open:./a.so fork open:./b.so",
			"timer open:./a.so open:./b.so",
			"open:./b.so exec ./host open:./a.so open:./b.so",
			"try:./missing.so open:./a.so open:./a.so close:0 open:./b.so",
		} {
			w := h.host(steps)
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
		h.initialExec(1024, "a.so", "b.so")
		h.library("undefined.so", "-Daddress=address(void); void *call(void) { return address(); } void *unused",
			"-DBYTES=16", "-DLINKAGE=static")
		empty := h.host("")

		for _, steps := range []string{
			"open:./a.so", "open:./a.so close:0", "open:./a.so close:0 open:./b.so", "try:./undefined.so open:./a.so",
		} {
			w := h.host(steps)
			h.Expect(w.Status()).To(Equal(report.Passed), steps)
			h.Expect(empty.FreeBytes-w.FreeBytes).To(BeNumerically("~", 1024, 15), steps)
			h.Expect(openSteps(w)).NotTo(ContainElement(HaveField("Name", "./undefined.so")))
		}
	})
}

func TestWatchSeesClosesNamespacesAndUse(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.initialExec(640, "a.so", "b.so", "c.so")
		h.Expect(refusedLibrary(h.host("open:./a.so open:./b.so close:1 open:./c.so"))).To(BeEmpty())
		h.Expect(refusedLibrary(h.host("open:./a.so open:./b.so close:0 open:./c.so"))).To(Equal("./c.so"))

		w := h.host("namespace:./a.so namespace:./a.so namespace:./a.so")
		h.Expect(refusedLibrary(w)).To(Equal("./a.so"))
		h.Expect(openSteps(w)).To(HaveExactElements(
			HaveField("Namespace", 1), HaveField("Namespace", 2), HaveField("Namespace", 3)))

		h.library("definer.so", "-DBYTES=1024", "-DLINKAGE=")
		h.library("user.so", "-ftls-model=initial-exec")
		h.Expect(refusedLibrary(h.host("open:./definer.so global:./definer.so open:./user.so"))).To(BeEmpty())
		h.Expect(refusedLibrary(h.host("global:./definer.so use:0 open:./user.so"))).To(Equal("./definer.so"))
	})
}

func TestWatchSeesTheFlagsOfConcurrentLoads(t *testing.T) {
	forEachGlibc(t, func(h hostPrograms) {
		h.initialExec(64, "t0.so", "t1.so", "t2.so", "t3.so", "t4.so", "t5.so", "t6.so", "t7.so")
		for range 5 {
			h.Expect(openSteps(h.host("timer threads:./t"))).To(And(HaveLen(8), HaveEach(HaveField("Global", true))))
		}
	})
}

func TestWatchKeepsFilesThatChange(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.initialExec(1024, "a.so", "b.so")
	h.initialExec(16, "small.so")

	w, _ := h.watch(h.command("./host", "shell:cp small.so x.so", "open:./x.so", "close:0", "shell:cp a.so x.so",
		"open:./x.so", "shell:rm x.so; cp b.so y.so", "try:./y.so", "shell:rm y.so"))
	h.Expect(refusedLibrary(w)).To(Equal("./y.so"))
	h.Expect(fixKinds(w.Fixes)).To(And(ContainElement(statictls.Tune), Not(ContainElement(statictls.Preload))))

	w, _ = h.watch(h.command("./host", "open:./a.so", "shell:mkdir d; cp b.so d", "chdir:d", "open:./b.so"))
	h.Expect(refusedLibrary(w)).To(And(HavePrefix("/"), HaveSuffix("/d/b.so")))
}

func TestWatchSupportsMusl(t *testing.T) {
	h := newHostPrograms(t, "musl-gcc")
	h.library("definer.so", "-DBYTES=16", "-DLINKAGE=")
	h.library("user.so", "-ftls-model=initial-exec")

	h.Expect(h.host("open:./definer.so try:./user.so try:./missing.so").Status()).To(Equal(report.Passed))
	w, _ := h.watch(h.command("./host", "global:./definer.so", "try:./user.so", "try:./missing.so", "shell:rm user.so"))
	h.Expect(refusedLibrary(w)).To(Equal("./definer.so"))
	h.Expect(w.Process.Messages).To(HaveExactElements(ContainSubstring("initial-exec TLS resolves to dynamic")))
}

func TestWatchReportsTheLoadersResultIfTheModelDisagrees(t *testing.T) {
	h := newHostPrograms(t, "cc")
	h.initialExec(2048, "large.so")

	// A file of this size is not copied, so overwriting it hides from the model what was loaded.
	h.initialExec(16, "small.so")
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
	h.initialExec(1024, "a.so", "b.so")
	saved := filepath.Join(t.TempDir(), "trace.json")
	answers := []*statictls.Watched{h.host("open:./a.so"), h.host("open:./a.so open:./b.so")}
	t.Chdir(t.TempDir())

	for _, w := range answers {
		h.Expect(w.Save(saved)).To(Succeed())
		read, err := statictls.ReadTrace(saved)
		h.Expect(err).NotTo(HaveOccurred())
		h.Expect(read.String()).To(Equal(w.String()))
		h.Expect(read.Status()).To(Equal(w.Status()))
	}
}
