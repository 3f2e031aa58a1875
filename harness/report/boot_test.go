package report_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

func TestCountWarningsIgnoresCPUPIDLineAndOffset(t *testing.T) {
	NewWithT(t).Expect(report.CountWarnings([]string{
		"WARNING: CPU: 0 PID: 1 at arch/arm64/mm/init.c:5 mem_init+0x1c/0x90",
		"WARNING: CPU: 1 PID: 7 at arch/arm64/mm/init.c:5 mem_init+0x1c/0x90",
		"WARNING: CPU: 1 PID: 7 at arch/arm64/mm/init.c:9 mem_init+0x3c/0x90",
		"WARNING: fs/ext4/super.c:12 at ext4_init+0x8/0x20, CPU#1: kworker/u8:2/41",
		"BUG: KASAN: slab-out-of-bounds in probe+0x8/0x20",
	})).To(Equal(map[string]int{
		"WARNING: at arch/arm64/mm/init.c mem_init": 2,
		"WARNING: fs/ext4/super.c at ext4_init":     1,
		"BUG: KASAN: slab-out-of-bounds in probe":   1,
	}))
}

func TestMergeKeepsTheWorstBootResult(t *testing.T) {
	g := NewWithT(t)
	fullPlan := []report.PlannedTarget{{Target: "one", Checks: []string{"tls/a", "tls/b"}}}

	var folders []string
	for i, bootResult := range []string{"kernel/boot on one: known", "kernel/boot on one: fail"} {
		check := fullPlan[0].Checks[i]
		shard := resultsOf(check+" on one: pass", bootResult)
		shard.Plan = report.Plan{
			Targets: []report.PlannedTarget{{Target: "one", Checks: []string{check}}},
			Shard:   &report.Shard{Index: i + 1, Count: 2, FullPlan: fullPlan},
		}

		shard.Complete(nil)

		folders = append(folders, t.TempDir())
		g.Expect(report.Folder(folders[i]).WriteReport(report.Report{Results: shard})).To(Succeed())
	}

	merged, err := report.ReadMerged(folders...)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report.Count(merged.Results).String()).To(Equal("2 pass, 1 fail"))
}

func FuzzCountWarnings(f *testing.F) {
	f.Add("WARNING: CPU: 0 PID: 1 at a.c:5 f+0x1c/0x90")
	f.Fuzz(func(t *testing.T, warning string) {
		for name, count := range report.CountWarnings([]string{warning, warning}) {
			if count != 1 || strings.Contains(name, "\n") {
				t.Errorf("%q gave %d of %q", warning, count, name)
			}
		}
	})
}
