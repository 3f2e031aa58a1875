//go:build systems

package cli_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// A system file (--system) tells abilab how to compile and run programs for another libc or OS. The example files for
// Bionic and FreeBSD run programs in two ways: as static programs in a guest, and over ssh. These tests cover both.
// They need the packages gcc, libc6-dev, dietlibc-dev, openssh-client and openssh-server.

func TestSystemWithAStaticToolchainRunsInAGuest(t *testing.T) {
	g := NewWithT(t)
	status, output, results := abilabRun(t, "--system", repoRoot+"/docs/systems/dietlibc.toml")
	t.Log(output)
	g.Expect(status).To(Equal(report.Passed))
	g.Expect(report.Count(results.Results)[report.Pass]).To(BeNumerically(">=", 5))
}

func TestSystemWhoseProgramsCannotRunInTheGuestIsRejected(t *testing.T) {
	for arch, wantMessage := range map[string]string{
		runtime.GOARCH: ":1: programs need /lib",
		"armv7":        ":4: the compiler makes " + runtime.GOARCH + " programs, and the file says armv7",
	} {
		g := NewWithT(t)
		file := writeSystemFile(
			t, fmt.Sprintf("format = 1\narch = %q\nlibcs = ['glibc']\ncompile.command = ['gcc']\n", arch),
		)
		status, output, _ := abilabRun(t, "--system", file)
		g.Expect(status).To(Equal(report.CouldNotTest))
		g.Expect(output).To(ContainSubstring(file + wantMessage))
	}
}

func TestSystemWhoseCompilerLinksGlibcIsRejected(t *testing.T) {
	for _, link := range []string{"-static", "-pie"} {
		g := NewWithT(t)
		file := writeSystemFile(
			t,
			fmt.Sprintf("format = 1\narch = %q\nlibcs = ['musl']\ncompile.command = ['gcc']\ncompile.link = [%q]\n"+
				"run.command = ['env']\nexpect.libc_file = '*'", runtime.GOARCH, link),
		)
		status, output, _ := abilabRun(t, "errno/threads-isolated", "--system", file)
		g.Expect(status).To(Equal(report.CouldNotTest), output)
		g.Expect(output).To(ContainSubstring(file + ":4: the compiler links glibc, and the file says musl"))

		goTestOutput, err := exec.CommandContext(t.Context(), "go", "test", "-run", "TestSuites", repoRoot+"/suites",
			"-args", "-system", file, "-ginkgo.focus", "errno/threads-isolated").CombinedOutput()
		g.Expect(err).To(HaveOccurred())
		g.Expect(string(goTestOutput)).To(ContainSubstring("the compiler links glibc"))
	}
}

// startSSHD starts an SSH server on a free loopback port, with newly generated keys. It returns the path of an ssh
// config file in which the server is named "testhost".
func startSSHD(t *testing.T) string {
	t.Helper()
	g, dir := NewWithT(t), t.TempDir()
	for _, key := range []string{"host", "user"} {
		g.Expect(exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f",
			filepath.Join(dir, key)).Run()).
			To(Succeed())
	}

	if os.Getuid() == 0 {
		g.Expect(os.MkdirAll("/run/sshd", 0o755)).To(Succeed()) // root's sshd refuses to start without it
	}

	const sshd = "/usr/sbin/sshd"
	g.Expect(sshd).To(BeARegularFile(), "install openssh-server")
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	g.Expect(err).NotTo(HaveOccurred())
	hostKey, err := os.ReadFile(filepath.Join(dir, "host.pub"))
	g.Expect(err).NotTo(HaveOccurred())
	for name, text := range map[string]string{
		"known_hosts": "testhost " + string(hostKey),
		"sshd_config": "HostKey DIR/host\nAuthorizedKeysFile DIR/user.pub\nAuthenticationMethods publickey\n" +
			"StrictModes no\nPermitUserRC no\n" +
			"SetEnv HOME=DIR\n", // so that the user's shell start-up files are not read
		"ssh_config": fmt.Sprintf("HostName 127.0.0.1\nPort %d\nHostKeyAlias testhost\n"+
			"UserKnownHostsFile DIR/known_hosts\nStrictHostKeyChecking yes\n"+
			"IdentityFile DIR/user\nIdentitiesOnly yes\nIdentityAgent none\nKexAlgorithms curve25519-sha256\n",
			listener.Addr().(*net.TCPAddr).Port),
	} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "DIR", dir)), 0o600)).
			To(Succeed())
	}

	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			serving.Go(func() {
				// An error here makes the ssh client fail, and the test reports that.
				socket, _ := conn.File()
				server := exec.CommandContext(t.Context(), sshd, "-i", "-f", filepath.Join(dir, "sshd_config"))
				server.Stdin, server.Stdout = socket, socket
				_ = server.Run()
				_, _ = socket.Close(), conn.Close()
			})
		}
	})

	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return filepath.Join(dir, "ssh_config")
}

func TestSystemRunsOverSSH(t *testing.T) {
	g := NewWithT(t)
	config := startSSHD(t)
	folder := filepath.Join(t.TempDir(), `it's;$HOME`)
	g.Expect(os.Mkdir(folder, 0o755)).To(Succeed())
	text := fmt.Sprintf(`format = 1
arch = %q
libcs = ["host"]
offers = ["posix", "cancel", "static", "dlopen", "tls", "constructors"]
run.command = ["ssh", "-T", "-F", %q, "testhost"]
run.folder = %q
[compile]
command = ["gcc"]
flags = ["-pthread"]
errno = "__errno_location"
macro = "__GLIBC__"
[expect]
libc_file = "libc.so.6"
errno_home = "static-tls"
reserve_bytes = 1024
refusal = "cannot allocate memory in static TLS block"
`, runtime.GOARCH, config, folder)

	status, output, results := abilabRun(
		t, "errno", "tls/*-as-documented", "tls/model-*", "--system", writeSystemFile(t, text),
	)

	t.Log(output)
	g.Expect(status).To(Equal(report.Passed))
	g.Expect(report.Count(results.Results)[report.Pass]).To(BeNumerically(">=", 20))
	g.Expect(os.ReadDir(folder)).To(BeEmpty())

	// The checks must fail on glibc if the system file expects Bionic's static TLS surplus of 0 bytes and FreeBSD's
	// dlopen error message.
	status, output, results = abilabRun(
		t,
		"tls/*-as-documented",
		"--system",
		writeSystemFile(
			t,
			strings.NewReplacer("= 1024", "= 0", "cannot allocate memory in", "No space available for").Replace(text),
		),
	)

	g.Expect(status).To(Equal(report.Failed), output)
	g.Expect(results.Results).To(HaveEach(HaveField("Outcome", report.Fail)))

	// Without public key authentication, the server rejects the login.
	noKeyFile := writeSystemFile(t, strings.Replace(text, `"-T"`, `"-T", "-o", "PubkeyAuthentication=no"`, 1))
	status, output, _ = abilabRun(t, "errno", "--system", noKeyFile)
	g.Expect(status).To(Equal(report.CouldNotTest))
	g.Expect(output).
		To(And(ContainSubstring(noKeyFile+":5: ssh does not run programs"), ContainSubstring("Permission denied")))
}
