package qemu

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// punchZeroPages frees the disk space of the all-zero pages in a memory file. A kernel clears many pages while it
// boots.
func punchZeroPages(path string) error {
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
				// The error is ignored: on a filesystem without holes, the zeros just stay on disk.
				_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE,
					offset+int64(start), int64(end-start))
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
