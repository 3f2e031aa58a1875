package kernel

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// zbootHeader starts an EFI zboot image (vmlinuz.efi), which is an EFI program that contains a compressed Image. See
// drivers/firmware/efi/libstub/zboot-header.S.
type zbootHeader struct {
	_             [4]byte
	Magic         [4]byte
	Offset, Bytes uint32
	_             [8]byte
	Compression   [32]byte
}

func readZbootHeader(image []byte) (header zbootHeader, ok bool) {
	_, err := binary.Decode(image, binary.LittleEndian, &header)
	return header, err == nil && string(header.Magic[:]) == "zimg"
}

// unpackImage returns the image inside a compressed file or an EFI zboot image. It returns any other image unchanged.
func unpackImage(image []byte) ([]byte, error) {
	header, isZboot := readZbootHeader(image)
	if !isZboot {
		return decompress(image)
	}

	// Use header.Bytes only to detect truncation, because kernel versions differ in what that size includes. The
	// decompressor finds the end of the stream itself.
	if int64(header.Offset)+int64(header.Bytes) > int64(len(image)) {
		return nil, errors.New("the EFI zboot image is truncated")
	}

	payload := image[header.Offset:]
	if !isCompressed(payload) {
		return nil, fmt.Errorf("the EFI zboot image is compressed with %q, and abilab reads gzip, xz and zstd",
			bytes.TrimRight(header.Compression[:], "\x00"))
	}
	return decompress(payload)
}

// UnpackedImage returns the path of an image that QEMU can boot. QEMU hangs without a message on a format that it
// cannot unpack, so a compressed or EFI zboot image is unpacked into the cache.
func (k *Kernel) UnpackedImage(ctx context.Context, c *cache.Cache) (string, error) {
	firstBytes, err := textfile.FirstBytes(k.Image, int64(binary.Size(zbootHeader{})))
	if _, isZboot := readZbootHeader(firstBytes); err != nil || !isZboot && !isCompressed(firstBytes) {
		return k.Image, err
	}

	const name = "Image"
	dir, err := c.Dir(ctx, cache.Trees, cache.Key("unpacked image", k.Key), func(dir string) error {
		image, err := readImage(k.Image)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, name), image, 0o644)
	})
	return filepath.Join(dir, name), err
}

// readImage reads and unpacks an image.
func readImage(path string) ([]byte, error) {
	image, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}

	if image, err = unpackImage(image); err != nil {
		return nil, fmt.Errorf("decompressing %s: %w. Give the uncompressed Image, or its build folder", path, err)
	}
	return image, nil
}
