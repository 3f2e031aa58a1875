package cli_test

import (
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/provision"
)

// checkout is the top of the repository.
const checkout = "../../../.."

// TestMain builds abilab and puts it first on PATH.
func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "abilab-bin-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)

	// Without a stamp from git, the tests do not depend on the state of the checkout.
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, checkout+"/cmd/abilab").CombinedOutput()
	if err = errors.Join(err, os.Setenv("PATH", bin+":"+os.Getenv("PATH"))); err != nil {
		panic(fmt.Sprintf("building abilab: %v\n%s", err, output))
	}

	m.Run()
}

// Scripts start with an empty cache of their own. $WARM_CACHE is the user's.
func TestScripts(t *testing.T) {
	warm, err := cache.DefaultDir()
	if err != nil {
		t.Fatal(err)
	}

	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}

	top, err := filepath.Abs(checkout)
	if err != nil {
		t.Fatal(err)
	}

	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("ABILAB_CACHE", env.WorkDir+"/cache")
			env.Setenv("CHECKOUT", top)
			env.Setenv("WARM_CACHE", warm)
			env.Setenv("AN_ELF_FILE", self)
			for _, name := range []string{provision.MirrorVariable, provision.RunnerVariable, provision.AccelVariable,
				"DOCKER_HOST", "http_proxy", "https_proxy", "no_proxy"} {
				env.Setenv(name, os.Getenv(name))
			}

			closed, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}

			env.Setenv("DEAD_MIRROR", "http://"+closed.Addr().String()+"/debian")
			return closed.Close()
		},
	})
}

// exits is exec with the status that is expected: exits 129 abilab run nothing
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
