package qemu

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"io/fs"
	"path"
	"syscall"

	"github.com/abilab-dev/abilab/harness/internal/cache"
)

// TreeFile is a regular file, folder or symlink to create in a guest.
type TreeFile struct {
	Path string
	Mode fs.FileMode
	// HostPath is the host file that a regular file is copied from, unless Content is set. For a symlink, Content is
	// the link's target.
	HostPath string
	Content  []byte
	// Replace writes the file even if CopyTree has already written its path.
	Replace bool
}

// CopyTree creates files and their parent folders in one request. It skips the paths that it has already written.
func (vm *VM) CopyTree(ctx context.Context, files []TreeFile) error {
	var archive records
	var content bytes.Buffer // reused, because a folder may have thousands of files
	for _, file := range files {
		if vm.installed[file.Path] && !file.Replace {
			continue
		}

		if file.Mode.IsRegular() && file.Content == nil {
			content.Reset()
			if err := cache.CopyTo(&content, file.HostPath); err != nil {
				return err
			}
			file.Content = content.Bytes()
		}
		if bytes.HasPrefix(file.Content, []byte(elf.ELFMAG)) {
			vm.qemu.coverage.AddFile(file.HostPath)
		}
		archive.addWithParents(file, vm.installed)
	}

	if len(archive) == 0 {
		return nil
	}
	return vm.call(ctx, request{kind: frameUnpack, args: requestArgs{length: uint32(len(archive))}, content: archive},
		"copying files into the guest")
}

// records is a list of struct record of fixtures/agent/unpack.c.
type records []byte

func (r *records) add(mode uint32, number int, payload []byte) {
	for _, field := range []uint32{mode, uint32(number), uint32(len(payload))} {
		*r = binary.LittleEndian.AppendUint32(*r, field)
	}
	*r = append(*r, payload...)
}

func (r *records) addWithParents(file TreeFile, installed map[string]bool) {
	if parent := path.Dir(file.Path); parent != file.Path && !installed[parent] {
		r.addWithParents(TreeFile{Path: parent, Mode: fs.ModeDir | 0o755}, installed)
	}
	installed[file.Path] = true

	switch name, permissions := []byte(file.Path+"\x00"), uint32(file.Mode.Perm()); {
	case file.Mode.IsDir():
		r.add(syscall.S_IFDIR|permissions, 0, name)
	case file.Mode&fs.ModeSymlink != 0:
		r.add(syscall.S_IFLNK, 0, append(append(name, file.Content...), 0))
	default:
		r.add(syscall.S_IFREG|permissions, len(file.Content), name)
		r.addData(file.Content)
	}
}

// addData leaves out blocks of zeros, which are most of a small arm64 program because its segments are 64 KiB apart.
func (r *records) addData(content []byte) {
	const blockBytes = 1024
	var zeros [blockBytes]byte
	isZero := func(offset int) bool {
		return bytes.HasPrefix(zeros[:], content[offset:min(offset+blockBytes, len(content))])
	}

	for start := 0; start < len(content); start += blockBytes {
		if isZero(start) {
			continue
		}

		last := start
		for next := start + blockBytes; next < len(content) && next-start < maxChunkBytes && !isZero(next); {
			last, next = next, next+blockBytes
		}
		r.add(0, start, content[start:min(last+blockBytes, len(content))])
		start = last
	}
}
