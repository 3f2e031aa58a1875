package kernel

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/xi2/xz"

	"github.com/abilab-dev/abilab/harness/target"
)

const maxImageBytes = 512 << 20

// compressionFormats lists the compression formats of kernel images and modules, by magic number and by suffix.
var compressionFormats = []struct {
	magic, suffix string
	newReader     func(io.Reader) (io.Reader, error)
}{
	{"\x1f\x8b\x08", ".gz", func(r io.Reader) (io.Reader, error) {
		reader, err := gzip.NewReader(r)
		if err == nil {
			reader.Multistream(false)
		}
		return reader, err
	}},
	{"\xfd7zXZ\x00", ".xz", func(r io.Reader) (io.Reader, error) {
		reader, err := xz.NewReader(r, 1<<28)
		if err == nil {
			reader.Multistream(false)
		}
		return reader, err
	}},
	{"\x28\xb5\x2f\xfd", ".zst", func(r io.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	}},
}

// decompress decodes as much as it can of the compressed stream at the start of data. Other bytes may follow the
// stream. If data is not compressed, it is returned unchanged.
func decompress(data []byte) ([]byte, error) {
	for _, c := range compressionFormats {
		if bytes.HasPrefix(data, []byte(c.magic)) {
			decompressed, err := c.newReader(bytes.NewReader(data))
			if err != nil {
				return nil, err
			}

			data, err = io.ReadAll(io.LimitReader(decompressed, maxImageBytes))
			if errors.Is(err, zstd.ErrMagicMismatch) {
				err = nil // the bytes after the stream are not another frame
			}
			return data, err
		}
	}
	return data, nil
}

func isCompressed(data []byte) bool {
	for _, c := range compressionFormats {
		if bytes.HasPrefix(data, []byte(c.magic)) {
			return true
		}
	}
	return false
}

func imageArch(image []byte) (target.Arch, bool) {
	hasMagicAt := func(offset int, magic string) bool {
		return len(image) > offset && bytes.HasPrefix(image[offset:], []byte(magic))
	}

	const xloadflagsOffset, xlfKernel64 = 0x236, 1
	switch {
	case hasMagicAt(0x38, "ARM\x64"):
		return target.ArchARM64, true
	case hasMagicAt(0x24, "\x18\x28\x6f\x01"):
		return target.ArchARMv7, true
	case hasMagicAt(0x202, "HdrS") && len(image) > xloadflagsOffset && image[xloadflagsOffset]&xlfKernel64 != 0:
		return target.ArchAMD64, true
	}
	return "", false
}

// On Debian's kernels, uname -r may show 0 as the SUBLEVEL, as in 6.1.0-9-arm64. debianBanner finds the package's
// full version, which is at the end of the "Linux version" banner.
var (
	bannerPattern  = regexp.MustCompile(`^Linux version (\d+\.\d+\S*) \([^\n\x00]*`)
	bannerCompiler = regexp.MustCompile(`Linux version \d\S* \([^()\n]*\) \(([^\n\x00]*)\) #`)
	debianBanner   = regexp.MustCompile(` Debian (\d+\.\d+\S+) \(\d{4}-`)
)

// extractKernel finds the uncompressed kernel in a self-extracting image, by searching for its "Linux version" banner.
func extractKernel(image []byte) (kernel []byte, release, version string) {
	candidates := func(yield func([]byte) bool) {
		if !yield(image) {
			return
		}
		for _, c := range compressionFormats {
			for rest, tries := image, 0; tries < 16; rest, tries = rest[1:], tries+1 {
				offset := bytes.Index(rest, []byte(c.magic))
				if offset < 0 {
					break
				}
				rest = rest[offset:]
				if decompressed, _ := decompress(rest); !yield(decompressed) {
					return
				}
			}
		}
	}
	for kernel := range candidates {
		if release, version := readBanner(kernel); release != "" {
			return kernel, release, version
		}
	}
	return nil, "", ""
}

func readBanner(kernel []byte) (release, version string) {
	for {
		offset := bytes.Index(kernel, []byte("Linux version "))
		if offset < 0 {
			return release, version
		}

		if match := bannerPattern.FindSubmatch(kernel[offset:]); match != nil {
			release, version = string(match[1]), string(match[1])
			if debianMatch := debianBanner.FindSubmatch(match[0]); debianMatch != nil {
				return release, string(debianMatch[1])
			}
		}

		kernel = kernel[offset+1:]
	}
}

// ReadVersion sets Version from the image's banner, or to Name if there is none. It also sets Compiler.
func (k *Kernel) ReadVersion() error {
	image, err := readImage(k.Image)
	uncompressed, _, version := extractKernel(image)
	k.Version = cmp.Or(version, k.Name)
	k.readCompiler(uncompressed)
	return err
}

func (k *Kernel) readCompiler(uncompressed []byte) {
	if k.Compiler = k.Config.Value(CompilerOption); k.Compiler != "" {
		return
	}
	if match := bannerCompiler.FindSubmatch(uncompressed); match != nil {
		k.Compiler = string(match[1])
	}
}

// readStandaloneImage reads a kernel image that has no build folder, and any config and modules installed beside it.
func readStandaloneImage(path string) (*Kernel, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxImageBytes {
		return nil, fmt.Errorf("%s is not a kernel image of %d MiB at most; vmlinux cannot be booted, "+
			"so give Image, zImage or bzImage", path, maxImageBytes>>20)
	}

	image, err := readImage(path)
	if err != nil {
		return nil, err
	}

	if bytes.HasPrefix(image, []byte("\x7fELF")) {
		return nil, fmt.Errorf("%s is an ELF file, as vmlinux is, and QEMU would never boot it: "+
			"give its build folder, or the Image, zImage or bzImage under arch/*/boot", path)
	}

	arch, ok := imageArch(image)
	if !ok {
		return nil, fmt.Errorf("%s is not an amd64 bzImage, an armv7 zImage or an arm64 Image", path)
	}

	k := &Kernel{Arch: arch, Image: path}
	uncompressed, release, version := extractKernel(image)
	if k.Name, k.Version = release, version; release == "" {
		return nil, fmt.Errorf("%s has no version banner: it is truncated, or not compressed with gzip, "+
			"xz or zstd. Give its build folder", path)
	}

	dir := filepath.Dir(path)
	if _, compressedConfig, found := bytes.Cut(uncompressed, []byte("IKCFG_ST\x1f\x8b")); found {
		config, _ := decompress(append([]byte("\x1f\x8b"), compressedConfig...))
		k.Config = Config(config)
	} else if config, err := os.ReadFile(filepath.Join(dir, "config-"+release)); err == nil {
		k.Config = Config(config)
	}

	k.readCompiler(uncompressed)
	if k.Config.Has(target.ArchARMv5.Info().KernelOption) {
		k.Arch = target.ArchARMv5 // the zImage header alone cannot tell ARMv5 from armv7
	}

	modules := filepath.Join(dir, "../lib/modules", release)
	if strings.HasPrefix(filepath.Base(path), vmlinuzPrefix) && exists(modules, "modules.order") {
		k.Modules = modules
	} else {
		k.Config = k.Config.builtInOnly()
	}
	return k, nil
}

// CheckDeviceTree fails if the machine needs an appended device tree and the zImage has none.
// Such a kernel would hang without any output.
func (k *Kernel) CheckDeviceTree() error {
	const zImageEndOffset, fdtMagic = 0x2c, "\xd0\x0d\xfe\xed"
	deviceTree := k.Arch.Info().DeviceTree
	if deviceTree == "" {
		return nil
	}

	image, err := os.ReadFile(k.Image)
	if err != nil {
		return err
	}

	if len(image) >= zImageEndOffset+4 {
		length := int64(binary.LittleEndian.Uint32(image[zImageEndOffset:]))
		if length < int64(len(image)) && bytes.HasPrefix(image[length:], []byte(fdtMagic)) {
			return nil
		}
	}
	return fmt.Errorf("%s has no appended device tree: build it with CONFIG_ARM_APPENDED_DTB and "+
		"CONFIG_ARM_ATAG_DTB_COMPAT and give a copy with %s appended, or give its source tree", k.Image, deviceTree)
}
