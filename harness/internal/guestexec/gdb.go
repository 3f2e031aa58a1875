package guestexec

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/progress"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
)

// gdbSession has what abilab needs to print a gdb command for the user.
type gdbSession struct {
	provisioner *provision.Provisioner
	display     progress.Display
	listener    net.Listener
}

// printCommand prints a shell command that starts Debian's gdb and connects it to the guest. beforeConnecting and
// afterConnecting are more commands for gdb.
func (s gdbSession) printCommand(ctx context.Context, beforeConnecting []string, afterConnecting ...string) error {
	gdb, err := s.provisioner.HostGDB(ctx)
	if err != nil {
		return err
	}

	dir, err := s.provisioner.TempDir()
	if err != nil {
		return err
	}

	commands := slices.Concat(
		[]string{"set debuginfod enabled off", "set breakpoint pending on", "set remotetimeout 60"},
		beforeConnecting, []string{"target remote " + s.listener.Addr().String()}, afterConnecting)

	script, commandFile := filepath.Join(dir, "gdb"), filepath.Join(dir, "attach")
	if err := errors.Join(
		os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec %s \"$@\"\n", shellword.Quote(gdb...)), 0o755),
		writeGDBCommands(commandFile, commands),
	); err != nil {
		return err
	}

	s.display.Say(fmt.Sprintf("waiting for gdb on %s; in another terminal, run:\n  %s",
		s.listener.Addr(), shellword.Quote(script, "-q", "-x", commandFile)))
	return nil
}

func writeGDBCommands(file string, commands []string) error {
	if i := slices.IndexFunc(commands, func(c string) bool { return strings.ContainsAny(c, "\r\n") }); i >= 0 {
		return fmt.Errorf("gdb cannot be given a path with a line break: %q", commands[i])
	}
	return os.WriteFile(file, []byte(strings.Join(commands, "\n")+"\n"), 0o644)
}

// gdbQuote quotes a path for the gdb commands that split their arguments at spaces.
func gdbQuote(path string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) + `"`
}
