package lab

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/target"
)

// inFolderWithImages changes to a new folder that has some disk images, and returns its path.
func inFolderWithImages(t *testing.T) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Chdir(dir)

	qcow2 := func(backingFileOffset uint64) []byte {
		header := qcow2Header{Magic: [4]byte([]byte("QFI\xfb")), Version: 3, Size: 1 << 30}
		header.BackingFileOffset = backingFileOffset
		content, _ := binary.Append(nil, binary.BigEndian, header)
		return content
	}

	for name, content := range map[string][]byte{
		"raw.img": make([]byte, 1024), "partial-sector.img": {1},
		"cloud.img": qcow2(0), "overlay.img": qcow2(512),
	} {
		NewWithT(t).Expect(os.WriteFile(name, content, 0o644)).To(Succeed())
	}
	return dir
}

func TestRerunFlagsDescribeTheGuestWithAbsolutePaths(t *testing.T) {
	g, dir := NewWithT(t), inFolderWithImages(t)

	targets, overrides, err := Selection{Guest: Guest{
		Packages: []string{"Strace,bash", "bash"}, CPU: "max", CPUs: 1, Memory: "1.5g",
		Append: []string{`a="b  c"`, "d"}, Disks: []string{"cloud.img:RW", "1g"},
		QEMUArgs: []string{"-drive", "if=none,file=raw.img"},
	}}.Resolve()
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(strings.Join(overrides.Flags(targets[0]), "|")).To(HaveSuffix(`|--package|bash,strace|--cpu|max|` +
		`--cpus|1|--memory|1536M|--append|a="b  c" d|--disk|` + dir + `/cloud.img:rw|--disk|1024M|` +
		`--qemu-arg|-drive if=none,file=` + dir + "/raw.img"))
	g.Expect(overrides.Guest.Disks[0]).To(Equal(
		qemu.Disk{Image: dir + "/cloud.img", Format: "qcow2", Bytes: 1 << 30, Mode: qemu.Writable}))
	g.Expect(overrides.Guest.QEMUFiles).To(ConsistOf(dir + "/raw.img"))
	g.Expect(targets[0].Offers(target.TwoCPUs)).To(BeFalse())
}

func TestInvalidGuestOptionsAreRefusedWithTheCause(t *testing.T) {
	g := NewWithT(t)
	inFolderWithImages(t)

	lockedImage, err := os.Open("cloud.img")
	g.Expect(err).NotTo(HaveOccurred())
	defer lockedImage.Close()
	readLock := unix.Flock_t{Type: unix.F_RDLCK, Start: qemuReadLockByte, Len: 1}
	g.Expect(unix.FcntlFlock(lockedImage.Fd(), unix.F_OFD_SETLK, &readLock)).To(Succeed())

	for cause, guest := range map[string]Guest{
		"not the name of a Debian package": {Packages: []string{"../x"}},
		"--cpus must be":                   {CPUs: 65},
		"--memory must be":                 {Memory: "1T"},
		"give --arch":                      {CPU: "cortex-a53"},
		"is not closed":                    {Append: []string{`a="b`}},
		"its own init":                     {Append: []string{"rdinit=/bin/sh"}},
		"or a regular file":                {Disks: []string{"missing.img:rw"}},
		"whole sectors":                    {Disks: []string{"partial-sector.img"}},
		"refers to another file":           {Disks: []string{"overlay.img"}},
		"is given twice":                   {Disks: []string{"raw.img", "./raw.img:rw"}},
		"another QEMU":                     {Disks: []string{"cloud.img:rw"}},
	} {
		_, _, err := Selection{Guest: guest}.Resolve()
		g.Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

// The flags that abilab prints for a guest must parse back to the same configuration.
func FuzzGuestSizesAndKernelArgs(f *testing.F) {
	f.Add("1.5GiB", "0.5k", `a="b c" d`)
	f.Fuzz(func(t *testing.T, memory, disk, kernelArgs string) {
		original, err := Guest{Memory: memory, Disks: []string{disk}, Append: []string{kernelArgs}}.resolve()
		if err != nil {
			return
		}

		disk = formatDisk(original.Disks[0])
		reparsed, err := Guest{Memory: memory, Disks: []string{disk}, Append: original.KernelArgs}.resolve()
		NewWithT(t).Expect(reparsed, err).To(Equal(original))
	})
}
