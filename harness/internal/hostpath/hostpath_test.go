package hostpath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestDotDotAfterASymlinkGoesToTheTargetsParent(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}

	err = errors.Join(os.MkdirAll(top+"/disk/build", 0o755), os.Mkdir(top+"/home", 0o755),
		os.Symlink("../disk/build", top+"/home/build"))
	if err != nil {
		t.Fatal(err)
	}

	t.Chdir(top + "/home/build")

	for input, want := range map[string]string{
		"..":                        "/disk",
		"../t.c":                    "/disk/t.c",
		"../../home/build/../t.c":   "/disk/t.c",
		top + "/home/build/..//t.c": "/disk/t.c",
		"./..x/":                    "/home/build/..x",
	} {
		if got, err := Abs(input); err != nil || got != top+want {
			t.Errorf("Abs(%q) = %q, %v; want %q", input, got, err, top+want)
		}
	}

	if got, err := Real("."); err != nil || got != top+"/disk/build" {
		t.Errorf("Real(.) = %q, %v", got, err)
	}
	if _, err := Abs("missing/../t.c"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a path through a missing folder gave %v", err)
	}
}
