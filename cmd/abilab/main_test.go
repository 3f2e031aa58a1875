package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/abilab-dev/abilab/harness/cache"
	"github.com/abilab-dev/abilab/harness/lab"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"abilab": main}) }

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
	checkout, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
		Setup: func(env *testscript.Env) error {
			env.Setenv("ABILAB_CACHE", env.WorkDir+"/cache")
			env.Setenv("CHECKOUT", checkout)
			env.Setenv("WARM_CACHE", warm)
			env.Setenv("AN_ELF_FILE", self)
			for _, name := range []string{lab.MirrorVariable, lab.RunnerVariable, lab.AccelVariable, "DOCKER_HOST", "http_proxy", "https_proxy", "no_proxy"} {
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
