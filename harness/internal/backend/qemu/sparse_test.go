package qemu

import (
	"bytes"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestPunchingHolesForZeroPagesKeepsTheContent(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), memoryFile)
	content := make([]byte, 3<<20+5)
	for _, offset := range []int{0, 8191, 8192, 1<<20 - 1, 2 << 20, len(content) - 1} {
		content[offset] = 1
	}

	g.Expect(os.WriteFile(path, content, 0o644)).To(Succeed())

	g.Expect(punchZeroPages(path)).To(Succeed())
	contentAfter, err := os.ReadFile(path)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(bytes.Equal(contentAfter, content)).To(BeTrue())

	var stat syscall.Stat_t
	g.Expect(syscall.Stat(path, &stat)).To(Succeed())
	g.Expect(stat.Blocks * 512).To(BeNumerically("<", len(content)/4))
}
