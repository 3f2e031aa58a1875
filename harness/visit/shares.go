package visit

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/guest"
	"github.com/abilab-dev/abilab/harness/shellword"
	"github.com/abilab-dev/abilab/harness/toolbox"
)

// guestsOwn are the folders that a share must not hide.
var guestsOwn = []string{"/dev", "/proc", "/sys", "/boot", "/bin", "/lib", "/usr/bin", "/usr/lib", programDir}

// Share is a host folder that a guest sees at its real path.
type Share struct {
	toolbox.Mount
	// alias is the path as it was typed, which may lead through a link.
	alias string
}

// ParseShares reads values of the form DIR, DIR:ro or DIR:rw, and puts outer folders before inner ones.
func ParseShares(given []string) (shares []Share, err error) {
	if len(given) > guest.MaxShares {
		return nil, fmt.Errorf("--share may be given %d times at most", guest.MaxShares)
	}
	for _, dir := range given {
		var share Share
		if suffix := strings.ToLower(dir[max(len(dir)-3, 0):]); suffix == ":rw" || suffix == ":ro" {
			dir, share.Writable = dir[:len(dir)-3], suffix == ":rw"
		}
		if share.alias, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
		share.Dir = realPath(share.alias)
		if info, err := os.Stat(share.Dir); err != nil || !info.IsDir() || dir == "" {
			return nil, fmt.Errorf("--share %q is not a folder", dir)
		}
		if i := slices.IndexFunc(guestsOwn, func(own string) bool { return within(own, share.Dir) }); i >= 0 {
			return nil, fmt.Errorf("--share %s would hide the guest's own %s", dir, guestsOwn[i])
		}
		if slices.ContainsFunc(shares, func(other Share) bool { return other.Dir == share.Dir }) {
			return nil, fmt.Errorf("--share %s is given twice", dir)
		}
		shares = append(shares, share)
	}
	slices.SortFunc(shares, func(a, b Share) int { return strings.Compare(a.Dir, b.Dir) })
	return shares, nil
}

// realPath leaves a path that does not exist for whatever opens it to complain of.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func (v Visit) mounts() (mounts []toolbox.Mount) {
	for _, share := range v.Shares {
		mounts = append(mounts, share.Mount)
	}
	return mounts
}

func within(path, dir string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/")
}

func (v Visit) shared(path string) bool {
	return slices.ContainsFunc(v.Shares, func(share Share) bool { return within(realPath(path), share.Dir) })
}

// mountShares also starts the program in the host's working folder, if that is shared.
func (v Visit) mountShares(ctx context.Context, vm *guest.VM, p *guest.Program) error {
	if len(v.Shares) == 0 {
		return nil
	}
	var script []string
	for i, share := range v.Shares {
		// Without cache=mmap, a shared writable mapping of a file fails.
		options := "trans=virtio,version=9p2000.L,msize=262144,cache=mmap," + map[bool]string{true: "rw", false: "ro"}[share.Writable]
		script = append(script, shellword.Quote("mkdir", "-p", share.Dir), shellword.Quote("mount", "-t", "9p", "-o", options, guest.ShareTag(i), share.Dir))
	}
	for _, share := range v.Shares {
		if share.alias != share.Dir {
			script = append(script, fmt.Sprintf("{ %s || { %s && %s; }; }", shellword.Quote("test", "-e", share.alias),
				shellword.Quote("mkdir", "-p", filepath.Dir(share.alias)), shellword.Quote("ln", "-s", share.Dir, share.alias)))
		}
	}
	if here, err := os.Getwd(); err == nil && v.shared(here) {
		p.Dir = realPath(here)
	}
	return runScript(ctx, vm, strings.Join(script, " && "))
}
