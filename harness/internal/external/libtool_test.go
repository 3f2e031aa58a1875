package external

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/hostpath"
)

const wrapperScript = `#! /bin/bash

# md5 - temporary wrapper script for .libs/md5
    LD_LIBRARY_PATH="/build/src/.libs:/build/a b/.libs:$LD_LIBRARY_PATH"
`

func TestALibtoolWrapperNamesItsProgramAndLibraries(t *testing.T) {
	g := NewWithT(t)
	g.Expect(parseLibtoolWrapper([]byte(wrapperScript), "/build/test")).To(Equal(&libtoolWrapper{
		program: "/build/test/.libs/md5", libraryDirs: []string{"/build/src/.libs", "/build/a b/.libs"},
	}))
	g.Expect(parseLibtoolWrapper([]byte("#!/bin/sh\nexit 0\n"), "/build/test")).To(BeNil())
}

func FuzzLibtoolWrapper(f *testing.F) {
	f.Add([]byte(wrapperScript))
	f.Fuzz(func(t *testing.T, script []byte) {
		wrapper := parseLibtoolWrapper(script, "/tests")
		if wrapper != nil && !hostpath.Within(wrapper.program, "/tests") {
			t.Fatalf("the program %s is outside the wrapper's folder", wrapper.program)
		}
	})
}
