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

const repoRoot = "../../../.."

// TestMain builds abilab and puts it first on PATH.
func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "abilab-bin-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(bin)

	// -buildvcs=false keeps the git revision out of the binary, so the tests do not depend on the state of the
	// checkout.
	output, err := exec.Command("go", "build", "-buildvcs=false", "-o", bin, repoRoot+"/cmd/abilab").CombinedOutput()
	if err = errors.Join(err, os.Setenv("PATH", bin+":"+os.Getenv("PATH"))); err != nil {
		panic(fmt.Sprintf("building abilab: %v\n%s", err, output))
	}

	m.Run()
}

// TestScripts runs testdata/*.txtar. Each script starts with its own empty cache, and can use these variables:
//   - $WARM_CACHE is the path of the user's cache;
//   - $DEAD_MIRROR is a mirror URL that refuses connections;
//   - $AN_ELF_FILE is a program for the host's architecture;
//   - $CHECKOUT is the root folder of the repository.
//
// The condition [userns] is true if this user may mount filesystems in a user namespace, as the sandbox does.
func TestScripts(t *testing.T) {
	userCacheDir, err := cache.DefaultDir()
	if err != nil {
		t.Fatal(err)
	}

	testBinary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}

	checkoutDir, err := filepath.Abs(repoRoot)
	if err != nil {
		t.Fatal(err)
	}

	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Condition: func(name string) (bool, error) {
			if name != "userns" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			return exec.Command("unshare", "-rmpf", "--mount-proc", "true").Run() == nil, nil
		},
		Setup: func(env *testscript.Env) error {
			env.Setenv("ABILAB_CACHE", env.WorkDir+"/cache")
			env.Setenv("CHECKOUT", checkoutDir)
			env.Setenv("WARM_CACHE", userCacheDir)
			env.Setenv("AN_ELF_FILE", testBinary)
			for _, name := range []string{provision.MirrorVariable, provision.RunnerVariable, provision.AccelVariable,
				"DOCKER_HOST", "http_proxy", "https_proxy", "no_proxy"} {
				env.Setenv(name, os.Getenv(name))
			}

			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}

			env.Setenv("DEAD_MIRROR", "http://"+listener.Addr().String()+"/debian")
			return listener.Close()
		},
	})
}

// exits is a testscript command like exec, but its first argument is the expected exit status. For example:
//
//	exits 129 abilab run nothing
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
