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
	// Pass only a minimal environment. Otherwise the user's ARCH, CFLAGS or MAKEFLAGS would change what make builds,
	// without changing any cache key.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{}

	conn, err := startProcess(cmd)
	if err == nil {
		// The host runner has no PID namespace, so the shell kills its own process group when it exits.
		_, err = io.WriteString(conn.input, "trap 'kill -9 0' EXIT\n")
	}
	return conn, err
}

// startProcess starts a shell as a child process.
func startProcess(cmd *exec.Cmd) (connection, error) {
	output, shellOutput, err := os.Pipe()
	if err != nil {
		return connection{}, err
	}
	defer shellOutput.Close()

	cmd.Stdout, cmd.Stderr = shellOutput, shellOutput
	// A new session keeps Ctrl-C away from QEMU. If the signal killed QEMU, that would look like a crashed guest.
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
		// The shell's exit status is ignored, because each command has reported its own status.
		_ = cmd.Wait()
		return output.Close()
	}}, nil
}
