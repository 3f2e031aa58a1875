package sysroot_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/sysroot"
)

func TestAddFilesRejectsAbsoluteSymlinkToHostLibc(t *testing.T) {
	g, dir, hostLibc := NewWithT(t), t.TempDir(), filepath.Join(t.TempDir(), "libc.so")
	g.Expect(os.WriteFile(hostLibc, nil, 0o644)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "libc.so"), nil, 0o644)).To(Succeed())
	g.Expect(os.Symlink("libc.so", filepath.Join(dir, "libc.so.1"))).To(Succeed())
	var libc sysroot.Libc
	g.Expect(libc.AddFiles("/lib", dir)).To(Succeed())
	g.Expect(libc.GuestFiles()).To(Equal([]string{"/lib/libc.so", "/lib/libc.so.1"}))

	g.Expect(os.Symlink(hostLibc, filepath.Join(dir, "ld.so.1"))).To(Succeed())
	g.Expect(new(sysroot.Libc).AddFiles("/lib", dir)).To(MatchError(ContainSubstring("ld.so.1 is an absolute link")))
}

func TestAddFilesTakesOneFileOfAnyName(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	loader, link := filepath.Join(dir, "linker64"), filepath.Join(dir, "link")
	g.Expect(os.WriteFile(loader, nil, 0o755)).To(Succeed())
	g.Expect(os.Symlink("/apex/bin/linker64", link)).To(Succeed())

	var libc sysroot.Libc
	g.Expect(libc.AddFiles("/system/bin/linker64", loader)).To(Succeed())
	g.Expect(libc.Files).To(Equal(map[string]string{"/system/bin/linker64": loader}))

	g.Expect(libc.AddFiles("/system/bin/linker64", loader)).To(MatchError(ContainSubstring("would be /system/bin")))
	g.Expect(libc.AddFiles("/a", link)).To(MatchError(ContainSubstring("is an absolute link")))
	g.Expect(libc.AddFiles("/a", dir)).To(MatchError(ContainSubstring("holds no shared library")))
	g.Expect(libc.AddFiles("/a", os.DevNull)).To(MatchError(ContainSubstring("neither a file nor a folder")))
	g.Expect(libc.AddFiles("/a", dir+"/missing")).To(MatchError(os.ErrNotExist))
}
