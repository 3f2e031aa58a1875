package remote_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/backend/remote"
)

var errBlamed = errors.New("the route is to blame")

// joining does with its arguments what ssh and adb shell do: it joins them for a shell, in a session that outlives it.
var joining = []string{"sh", "-c", `setsid sh -c "$*"; exit $?`, "joining"}

func open(t *testing.T, command []string, folder string) *remote.Instance {
	t.Helper()
	canary := filepath.Join(t.TempDir(), "canary")
	NewWithT(t).Expect(os.WriteFile(canary, []byte("#!/bin/sh\nprintf %s \"$1\"; exit 7"), 0o644)).To(Succeed())

	place, err := remote.Open(t.Context(), remote.Config{
		Command: command, Folder: folder, Scratch: t.TempDir(), TimeoutFactor: 1, Canary: canary,
		WrapError: func(cause error) error { return errors.Join(errBlamed, cause) },
	})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return place
}

func run(t *testing.T, place *remote.Instance, script string, p backend.Program) (status backend.Status, stdout, stderr string, err error) {
	t.Helper()
	g, file := NewWithT(t), filepath.Join(t.TempDir(), "program")
	g.Expect(os.WriteFile(file, []byte("#!/bin/sh\n"+script), 0o644)).To(Succeed())
	var out, said strings.Builder
	p.Dir, p.Stdout, p.Stderr = place.Root()+"/check", &out, &said
	if p.Args = append([]string{p.Dir + "/program"}, p.Args...); p.Limit == 0 {
		p.Limit = time.Minute
	}
	g.Expect(place.Install(t.Context(), backend.File{Path: p.Args[0], HostPath: file})).To(Succeed())
	status, err = place.Run(t.Context(), p)
	return status, out.String(), said.String(), err
}

func TestPathsAndArgumentsStayText(t *testing.T) {
	const awkward = "it's \"a=b\" $HOME `echo x`; * \\ #"
	folder := filepath.Join(t.TempDir(), awkward)
	NewWithT(t).Expect(os.Mkdir(folder, 0o755)).To(Succeed())
	for name, place := range map[string]*remote.Instance{"shell": open(t, joining, folder), "local": open(t, []string{"env"}, "")} {
		g := NewWithT(t)
		status, stdout, stderr, err := run(t, place, `printf '[%s]' "$@" "$WORD" "$PWD"; printf apart >&2; exit 3`,
			backend.Program{Args: []string{awkward, "", "two\nlines"}, Env: []string{"WORD=" + awkward}})
		g.Expect(err).NotTo(HaveOccurred(), name)
		g.Expect(stdout).To(Equal(fmt.Sprintf("[%s][][two\nlines][%[1]s][%s/check]", awkward, place.Root())), name)
		g.Expect(stderr).To(Equal("apart"), name)
		g.Expect(status.String()).To(Equal("exit 3"), name)
		g.Expect(place.Remove()).To(Succeed())
	}
	NewWithT(t).Expect(os.ReadDir(folder)).To(BeEmpty())
}

func TestAProgramThatHangsIsEndedAtTheFarEnd(t *testing.T) {
	g, place := NewWithT(t), open(t, joining, t.TempDir())
	_, stdout, _, err := run(t, place, "echo $$; exec /bin/sleep 100", backend.Program{Limit: 3 * time.Second})
	g.Expect(err).To(And(BeAssignableToTypeOf(&backend.Fault{}), HaveField("TimedOut", true)))
	pid, err := strconv.Atoi(strings.TrimSpace(stdout))
	g.Expect(err).NotTo(HaveOccurred())
	g.Eventually(func() []byte {
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return command
	}, time.Minute).Should(BeEmpty())
}

func TestALostConnectionIsNotTheProgramsFault(t *testing.T) {
	g := NewWithT(t)
	dropping := []string{"sh", "-c", `case "$*" in *./program*) echo connection reset >&2; exit 255;; esac; sh -c "$*"`, "dropping"}
	_, _, _, err := run(t, open(t, dropping, t.TempDir()), "true", backend.Program{})
	g.Expect(err).To(And(MatchError(errBlamed), MatchError(ContainSubstring("connection reset"))))
}

func TestAnotherUserIsRefused(t *testing.T) {
	_, _, _, err := run(t, open(t, []string{"env"}, ""), "true", backend.Program{User: 65534})
	NewWithT(t).Expect(err).To(MatchError(errBlamed))
}
