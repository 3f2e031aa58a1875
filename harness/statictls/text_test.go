package statictls

import (
	"testing"

	"github.com/onsi/gomega"
)

func TestListedBlocksCanBeToldApart(t *testing.T) {
	list := listBlocks([]Block{
		{"/site/a/lib/gomp.so", 8, 8}, {"/lib/libc.so.6", 144, 8},
		{"/site/b/lib/gomp.so", 8, 8}, {"/lib/libc.so.6", 144, 8},
	})
	gomega.NewWithT(t).Expect(list).
		To(gomega.Equal("a/lib/gomp.so (8 bytes), 2 copies of libc.so.6 (144 bytes each), b/lib/gomp.so (8 bytes)"))
}
