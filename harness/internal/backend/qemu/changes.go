package qemu

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// changes collects the changes that one program made to the guest's files and settings. The guest's agent reports them:
// see fixtures/agent/changes.c.
type changes struct {
	description string // of the first change
	// created has the files that the program created. The value is true while the file exists.
	created map[watchedFile]bool
}

// watchedFile identifies a file by the inotify watch descriptor of its folder, and its name in that folder.
type watchedFile struct {
	watch uint32
	name  string
}

// startDetectingChanges makes the agent report changes to files and settings. An errno from the agent is not an error:
// the agent then reports that every program changed the guest.
func (vm *VM) startDetectingChanges(ctx context.Context) error {
	err := vm.call(ctx, request{kind: frameDetectChanges}, "watching the guest's files")
	if errors.As(err, new(syscall.Errno)) {
		return nil
	}
	return err
}

// isUnchanged reports whether the last program left the guest as it was. If not, it logs what changed.
func (vm *VM) isUnchanged() bool {
	change := vm.changes.describeFirst()
	if change != "" {
		_, _ = fmt.Fprintf(vm.log, "this guest is not used again: the program may have changed %s\n", change)
	}
	return change == ""
}

func (c *changes) add(description string) {
	if c.description == "" {
		c.description = description
	}
}

// addFileEvents reads a list of struct inotify_event. A file that the program created and deleted is not a change.
func (c *changes) addFileEvents(events []byte) {
	if c.created == nil {
		c.created = map[watchedFile]bool{}
	}

	for len(events) >= unix.SizeofInotifyEvent {
		watch, mask := binary.LittleEndian.Uint32(events), binary.LittleEndian.Uint32(events[4:])
		end := min(unix.SizeofInotifyEvent+uint64(binary.LittleEndian.Uint32(events[12:])), uint64(len(events)))
		file := watchedFile{watch, string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00"))}
		events = events[end:]

		switch _, wasCreated := c.created[file]; {
		case mask&unix.IN_CREATE != 0, wasCreated && mask&unix.IN_MOVED_TO != 0:
			c.created[file] = true
		case wasCreated && mask&(unix.IN_DELETE|unix.IN_MOVED_FROM) != 0:
			c.created[file] = false
		case file.name == "": // the event is about the folder or block device itself, or the queue overflowed
			c.add("a folder or a block device")
		case !wasCreated:
			c.add(fmt.Sprintf("the file %q", file.name))
		}
	}
}

// describeFirst describes one change. It returns "" if there is none.
func (c *changes) describeFirst() string {
	for file, exists := range c.created {
		if exists {
			c.add(fmt.Sprintf("the file %q", file.name))
		}
	}
	return c.description
}
