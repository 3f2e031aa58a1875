package provision

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestModuleFlagIsSplitIntoPathAndParameters(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"my", "my driver.c", "odd a=1"} {
		if err := os.WriteFile(name, nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}

	for value, want := range map[string]string{
		"brd":                       "brd []",
		"brd rd_nr=1  path=/a.b on": `brd ["rd_nr=1" "path=/a.b" "on"]`,
		"my driver.c":               "/my driver.c []",
		`./my driver.c text="a b"`:  `/my driver.c ["text=\"a b\""]`,
		"./odd a=1":                 "/odd a=1 []",
		"./missing.c a=1":           "missing.c: no such file",
		"your driver.c":             "your driver.c: no such file",
		"./my drivr.c":              "neither a path that exists",
		`brd text="a`:               "do not have the form name=value",
		" ":                         "the name is empty",
	} {
		module, err := locateModule(value)
		got := fmt.Sprintf("%s %q", module.Source, module.Parameters)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q gave %s, and should give %s", value, got, want)
		}
	}
}

func FuzzModuleFlag(f *testing.F) {
	f.Add(`./a b.c x="1 2" CONFIG_A=m`)
	f.Fuzz(func(t *testing.T, value string) {
		if module, err := locateModule(value); err == nil && module.Source == "" {
			t.Errorf("%q gave neither a module nor an error", value)
		}
	})
}
