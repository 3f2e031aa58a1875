//go:build tlsmodel

package statictls_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/qemu"
	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/statictls"
	"github.com/abilab-dev/abilab/harness/target"
)

// guestCases maps arguments of the test program testdata/watch/host.c to the library in the loader's error, or to "" if
// all loads fit.
var guestCases = map[target.Libc]map[string]string{
	target.Glibc: {
		"open:./a.so close:0 threads:./t":                    "",
		"open:./a.so fork open:./b.so close:0 try:./c.so":    "./c.so",
		"global:./definer.so use:0 open:./user.so":           "./definer.so",
		"namespace:./a.so namespace:./a.so namespace:./a.so": "./a.so",
	},
	target.Musl: {
		"open:./definer.so try:./missing.so":     "",
		"global:./definer.so fork try:./user.so": "./definer.so",
		"open:./a.so":                            "./a.so",
	},
}

// TestWatchedSoftwareOnOtherHosts runs abilab itself in guests, which gives it other architectures and libcs to watch.
func TestWatchedSoftwareOnOtherHosts(t *testing.T) {
	provisioner, binaries := labtest.Open(t, toolbox.Auto), t.TempDir()
	for _, tgt := range []target.Target{
		{Release: target.Trixie, Arch: target.ArchARM64, ABI: target.ARM64, Libc: target.Glibc},
		{Release: target.Trixie, Arch: target.ArchARM64, ABI: target.ARM64, Libc: target.Musl},
		{Release: target.Trixie, Arch: target.ArchAMD64, ABI: target.I386, Libc: target.Glibc},
		{Release: target.Trixie, Arch: target.ArchAMD64, ABI: target.I386, Libc: target.Musl},
		{Release: target.Trixie, Arch: target.ArchAMD64, ABI: target.X32, Libc: target.Glibc},
		{Release: target.Bullseye, Arch: target.ArchAMD64, ABI: target.AMD64, Libc: target.Glibc},
		{Release: target.Bullseye, Arch: target.ArchAMD64, ABI: target.AMD64, Libc: target.Musl},
	} {
		t.Run(tgt.String(), func(t *testing.T) {
			g, guest := NewWithT(t), startWatchGuest(t, provisioner, tgt, filepath.Join(binaries, string(tgt.Arch)))
			for steps, want := range guestCases[tgt.Libc] {
				if tgt.Release == target.Bullseye && strings.HasPrefix(steps, "namespace:") {
					t.Log(steps, "is left out: before 2.35, glibc's r_debug lists only the first namespace")
					continue
				}

				untracedStatus, err := guest.Run(t.Context(), backend.Program{
					Args: strings.Fields("./host " + steps), Dir: "/tmp", Limit: time.Minute,
					Stdout: io.Discard, Stderr: io.Discard,
				})
				g.Expect(err).NotTo(HaveOccurred())
				if untracedStatus.String() == "SIGSEGV" {
					t.Log(steps, "is left out: the loader crashes without abilab too")
					continue
				}

				var stdout, stderr bytes.Buffer
				_, err = guest.Run(t.Context(), backend.Program{
					Args: strings.Fields("/abilab-binary tls --json -- ./host " + steps),
					Dir:  "/tmp", Limit: time.Minute, Stdout: &stdout, Stderr: &stderr,
				})
				g.Expect(err).NotTo(HaveOccurred())

				w := &statictls.Watched{}
				g.Expect(json.Unmarshal(stdout.Bytes(), w)).To(Succeed(), "%s", &stderr)
				if refusedLibrary(w) != want || !w.ModelAgrees || len(w.Incomplete) > 0 {
					t.Errorf("%s: want %q\n%s%s", steps, want, &stderr, w)
				} else if w.Process.FreeBytes == nil && tgt.Release != target.Bullseye {
					t.Errorf("%s: the free bytes were not read from the loader", steps)
				}
			}
		})
	}
}

func startWatchGuest(t *testing.T, provisioner *provision.Provisioner, tgt target.Target, abilab string) *qemu.VM {
	t.Helper()
	g, ctx := NewWithT(t), t.Context()
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", abilab, "../../cmd/abilab")
	cmd.Env = append(os.Environ(), "GOARCH="+string(tgt.Arch))
	output, err := cmd.CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)

	toolchain, err := provisioner.Toolchain(ctx, tgt)
	g.Expect(err).NotTo(HaveOccurred())
	machine, err := provisioner.Machine(ctx, tgt, provision.Boot{})
	g.Expect(err).NotTo(HaveOccurred())
	guest, err := machine.Start(ctx, io.Discard)
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(guest.Close)

	put := func(hostPath, guestPath string) {
		content, err := os.ReadFile(hostPath)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(guest.Put(ctx, guestPath, 0o755, content)).To(Succeed())
	}

	install := func(kind build.Kind, source, flags, names string) {
		artifact, err := toolchain.Build(ctx, build.Spec{
			Fixtures: os.DirFS("testdata/watch"), Source: source, Name: strings.Fields(names)[0], Kind: kind,
			Flags: strings.Fields(flags), CompilerDefaults: true,
		})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(toolchain.Libc.InstallFor(ctx, guest, artifact.Path)).To(Succeed())
		for name := range strings.FieldsSeq(names) {
			put(artifact.Path, "/tmp/"+name)
		}
	}

	const initialExec = "-fPIC -DLINKAGE=static -ftls-model=initial-exec"
	put(abilab, "/abilab-binary")
	install(build.Program, "host.c", "-pthread -Wl,--no-as-needed -ldl", "host")
	install(build.Library, "block.c", initialExec+" -DBYTES=640", "a.so b.so c.so")
	install(build.Library, "block.c", initialExec+" -DBYTES=64", "t0.so t1.so t2.so t3.so t4.so t5.so t6.so t7.so")
	install(build.Library, "block.c", "-fPIC -DLINKAGE= -DBYTES=1024", "definer.so")
	install(build.Library, "block.c", initialExec, "user.so")
	return guest
}
