package guestexec

import (
	"context"
	"os"
	"path"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/build"
	"github.com/abilab-dev/abilab/harness/internal/provision"
	"github.com/abilab-dev/abilab/harness/target"
)

// hostFile returns what is to run, compiled if need be, or "" for a command of the guest's.
func (p Program) hostFile(ctx context.Context, provisioner *provision.Provisioner, t target.Target) (string, error) {
	if path.Ext(p.File) != ".c" {
		return p.File, nil
	}
	toolchain, err := provisioner.Toolchain(ctx, t)
	if err != nil {
		return "", err
	}
	built, err := toolchain.Build(ctx, build.Spec{
		Fixtures: os.DirFS("/"), Source: p.File[1:], Name: strings.TrimSuffix(path.Base(p.File), ".c"), Kind: build.Program, Plain: true,
	})
	return built.Path, err
}
