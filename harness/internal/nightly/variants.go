package main

import (
	"strings"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// variant is a part that runs every check with a newer release, or with another compiler.
type variant struct {
	args    string         // of abilab run
	release target.Release // whose index must be current
	// sharesIDs is set if another part has targets with the same ids.
	sharesIDs bool
}

var variants = map[string]variant{
	"forky":        {"--release forky", target.Forky, false},
	"sid":          {"--release sid", target.Sid, false},
	"experimental": {"--libc experimental", target.Experimental, true},
	"backports":    {"--kernel trixie-backports", target.TrixieBackports, true},
	"clang":        {"--cc clang", target.Trixie, true},
}

// updateArgs returns the arguments that refresh only the indexes that a part uses, so that trouble with another release
// does not affect the part.
func updateArgs(part string) []string {
	releases := target.Releases
	if v, ok := variants[part]; ok {
		releases = []target.Release{v.release}
	}

	args := []string{"cache", "update"}
	for _, release := range releases {
		args = append(args, string(release))
	}
	return args
}

// readPart reads a part's results. If its targets share their ids with another part's, it adds the part's name to their
// release, as in trixie+clang/arm64/arm64/glibc.
func readPart(part string) (*report.Results, error) {
	results, err := report.ReadWithLogs(partDir(part))
	if err != nil || !variants[part].sharesIDs {
		return results, err
	}

	return results.MapTargets(func(id string) string {
		release, _, _ := strings.Cut(id, "/")
		return release + "+" + part + id[len(release):]
	}), nil
}
