package watch

import (
	"bufio"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMappingsGiveTheLibrariesWithoutAccessToMemory(t *testing.T) {
	g, cmd := NewWithT(t), exec.CommandContext(t.Context(), "sh", "-c", "echo ready; read line")
	cmd.Env = []string{"GLIBC_TUNABLES=glibc.rtld.nns=2:glibc.malloc.check=0"}
	_, err := cmd.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	output, err := cmd.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())

	g.Expect(cmd.Start()).To(Succeed())
	t.Cleanup(func() { _ = cmd.Wait() })
	g.Expect(bufio.NewReader(output).ReadString('\n')).To(Equal("ready\n"))

	trace, err := inspectMappings(cmd.Process.Pid)
	g.Expect(err).NotTo(HaveOccurred())
	defer trace.Close()

	p := trace.Processes[0]
	g.Expect(p.Settings.Tunables).To(Equal("glibc.rtld.nns=2:glibc.malloc.check=0"))
	g.Expect(p.Events).To(ContainElement(HaveField("Name", MatchRegexp(`/(libc[.-]|ld-musl)`))))
	g.Expect(p.Events).To(HaveEach(HaveField("Library.File", Not(BeNil()))))
}

func TestLoaderOptionsOverrideTheEnvironment(t *testing.T) {
	g, s := NewWithT(t), settingsFrom([]string{"LD_PRELOAD=a.so", "LD_LIBRARY_PATH=/old"})
	args := strings.Fields("ld.so --inhibit-cache --argv0 x --preload b.so --library-path /new ./p --audit c")
	g.Expect(s.applyOptions(args)).To(Equal("./p"))
	g.Expect(s).To(Equal(Settings{Preload: "a.so:b.so", LibraryPath: "/new"}))
}

func TestAmbiguousLimitIsNotUsed(t *testing.T) {
	const used, pthreadBytes = 144, 2368
	g, words := NewWithT(t), []uint64{0, 4096, 4224, 64, 1664, 0}

	limit, found := findLimit(words, used, pthreadBytes)
	g.Expect(found).To(BeTrue())
	g.Expect(limit).To(BeEquivalentTo(1856))

	_, found = findLimit(append(words, 4288, 64, 1728), used, pthreadBytes)
	g.Expect(found).To(BeFalse())
}
