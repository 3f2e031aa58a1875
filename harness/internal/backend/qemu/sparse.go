package qemu

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// dropZeros gives back the disk under a memory file's empty pages, of which a kernel clears many as it boots.
func dropZeros(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	const page = 4096
	zeros, chunk := make([]byte, page), make([]byte, 256*page)
	for offset := int64(0); ; offset += int64(len(chunk)) {
		n, err := file.ReadAt(chunk, offset)
		for start := 0; start < n; start += page {
			end := start
			for end+page <= n && bytes.Equal(chunk[end:end+page], zeros) {
				end += page
			}
			if end > start {
				// A filesystem that has no holes keeps the zeros.
				_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset+int64(start), int64(end-start))
				start = end
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
