package build

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
)

// buildNamedModules builds the test modules (shared objects) whose names occur in the test programs of one glibc
// folder. make check builds all modules first, so the makefiles do not list every module that a test opens among its
// prerequisites. It adds an error to failures for each test whose module does not build.
func (g GlibcTests) buildNamedModules(
	ctx context.Context, folder string, tests []string, makeArgs func(pathMapper) []string, failures map[string]error,
) error {
	values, err := g.makeVariables(ctx, g.objPath(folder, modulesFile), g.makeCommandIn(folder), "$(modules-names)")
	if err != nil {
		return err
	}

	neededBy := map[string][]string{}
	for _, test := range tests {
		program, _ := os.ReadFile(g.objPath(test)) // a test that was not built needs nothing
		for _, module := range modulesNamedIn(program, values[0]) {
			goal := g.objPath(folder, module+".so")
			neededBy[goal] = append(neededBy[goal], test)
		}
	}

	failed, err := g.makeEach(ctx, slices.Sorted(maps.Keys(neededBy)), makeArgs)
	for goal, failure := range failed {
		for _, test := range neededBy[goal] {
			failures[test] = errors.Join(failures[test], failure)
		}
	}
	return err
}

// modulesNamedIn returns the modules for which a program has a string that ends in MODULE.so.
func modulesNamedIn(program []byte, modules []string) (matches []string) {
	parts := bytes.Split(program, []byte(".so\x00"))
	for _, prefix := range parts[:len(parts)-1] {
		for _, module := range modules {
			if bytes.HasSuffix(prefix, []byte(module)) {
				matches = append(matches, module)
			}
		}
	}
	return matches
}
