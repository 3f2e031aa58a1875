package kernel

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	. "github.com/onsi/gomega"
	"github.com/ulikunitz/xz"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/target"
)

var arm64Image = append(make([]byte, 0x38), "ARM\x64 Linux version 7.3.0 (a@b) (gcc) #1\n"...)

func compressedImage[W io.WriteCloser](t *testing.T, newWriter func(io.Writer) (W, error)) []byte {
	t.Helper()
	var out bytes.Buffer
	g := NewWithT(t)
	w, err := newWriter(&out)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(w.Write(arm64Image)).Error().NotTo(HaveOccurred())
	g.Expect(w.Close()).To(Succeed())
	return out.Bytes()
}

// zboot wraps a payload as kbuild does: the uncompressed size and the EFI stub follow it.
func zboot(compression string, payload []byte) []byte {
	header := zbootHeader{Magic: [4]byte([]byte("zimg")), Bytes: uint32(len(payload))}
	header.Offset = uint32(binary.Size(header))
	copy(header.Compression[:], compression)

	image, _ := binary.Append(nil, binary.LittleEndian, header)
	return slices.Concat(image, payload, []byte("\x40\x00\x00\x00 the EFI stub"))
}

func locateImage(t *testing.T, image []byte) (*Input, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "vmlinuz")
	NewWithT(t).Expect(os.WriteFile(path, image, 0o644)).To(Succeed())
	return Locate([]string{path})
}

func TestPackedImagesAreUnpackedForQEMU(t *testing.T) {
	g := NewWithT(t)
	c, err := cache.Open(t.Context(), t.TempDir())
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { g.Expect(c.Close()).To(Succeed()) })

	images := map[string][]byte{"uncompressed": arm64Image}
	for name, payload := range map[string][]byte{
		"gzip": compressedImage(t, func(w io.Writer) (*gzip.Writer, error) { return gzip.NewWriter(w), nil }),
		"xz":   compressedImage(t, xz.NewWriter),
		"zstd": compressedImage(t, func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) }),
	} {
		images[name], images["zboot with "+name] = payload, zboot(name, payload)
	}

	for name, image := range images {
		input, err := locateImage(t, image)
		g.Expect(input, err).To(And(HaveField("Arch", target.ArchARM64), HaveField("Prebuilt.Name", "7.3.0")), name)

		input.Prebuilt.Key = name
		path, err := input.Prebuilt.UnpackedImage(t.Context(), c)
		g.Expect(err).NotTo(HaveOccurred(), name)
		g.Expect(os.ReadFile(path)).To(Equal(arm64Image), name)
	}
}

func TestImagesThatCannotBeUnpackedAreRefused(t *testing.T) {
	payload := compressedImage(t, func(w io.Writer) (*zstd.Encoder, error) { return zstd.NewWriter(w) })
	for cause, image := range map[string][]byte{
		`compressed with "lz4"`:    zboot("lz4", []byte("\x02\x21\x4c\x18")),
		"zboot image is truncated": zboot("zstd", payload)[:70],
		"unexpected EOF":           payload[:len(payload)-8],
	} {
		NewWithT(t).Expect(locateImage(t, image)).Error().To(MatchError(ContainSubstring(cause)))
	}
}

func FuzzUnpackImage(f *testing.F) {
	f.Add(zboot("gzip", []byte("\x1f\x8b\x08")))
	f.Fuzz(func(t *testing.T, image []byte) {
		_, isZboot := readZbootHeader(image)
		if unpacked, err := unpackImage(image); !isZboot && !isCompressed(image) &&
			(err != nil || !bytes.Equal(unpacked, image)) {
			t.Errorf("%q is not packed, but gave %q and %v", image, unpacked, err)
		}
	})
}
