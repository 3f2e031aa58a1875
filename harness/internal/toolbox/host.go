package toolbox

import (
	"io"
	"os"
	"os/exec"
	"syscall"
)

// startHost runs the shell on the host, with the host's own tools.
func startHost() (connection, error) {
	cmd := exec.Command(shellCommand[0], shellCommand[1:]...)
	// Make would take a user's ARCH, CFLAGS or MAKEFLAGS as orders, and no key would show it.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	conn, err := startProcess(cmd)
	if err == nil {
		// There is no PID namespace to end with the shell, so it ends its own process group.
		_, err = io.WriteString(conn.input, "trap 'kill -9 0' EXIT\n")
	}
	return conn, err
}

// startProcess starts a shell as a child of ours.
func startProcess(cmd *exec.Cmd) (connection, error) {
	output, shellOutput, err := os.Pipe()
	if err != nil {
		return connection{}, err
	}
	defer shellOutput.Close()
	cmd.Stdout, cmd.Stderr = shellOutput, shellOutput
	// Ctrl-C is ours to handle: a QEMU that it killed would look like a lost guest.
	cmd.SysProcAttr.Setsid = true
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = output.Close()
		return connection{}, err
	}
	return connection{input, output, func() error {
		_ = input.Close()
		// The shell's own status says nothing: each command has reported its own.
		_ = cmd.Wait()
		return output.Close()
	}}, nil
}
