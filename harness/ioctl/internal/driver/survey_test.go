//go:build survey

package driver_test

import (
	"path/filepath"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/target"
)

const notBroken = "translated or inconclusive"

type surveyCase struct {
	name string
	ioctlCommand
	want verdicts
}

func survey(t *testing.T, all []surveyCase) {
	t.Helper()
	for _, s := range all {
		t.Run(s.name, func(t *testing.T) {
			if s.setup != "" {
				s.setup = "testdata/" + s.setup
			}
			s.prove(t).expect(t, s.want)
		})
	}
}

func TestSurveyOfFixtures(t *testing.T) {
	withSetup := func(s ioctlCommand) ioctlCommand {
		s.setup = "ledger.c"
		return s
	}

	handler := func(name, abis string) ioctlCommand {
		return ioctlCommand{
			header: fixtures + "interface.h", modules: fixtures + "drivers/" + name + ".c",
			device: "/dev/abilab_" + name, abis: abis,
		}
	}

	survey(t, []surveyCase{
		{"correct", withSetup(ledger("correct", "", "")), verdicts{
			"*": "translated", "LEDGER_WAIT": "inconclusive: a timeout",
			"LEDGER_CRASH":         "inconclusive: even for a native caller",
			"LEDGER_UNIMPLEMENTED": "inconclusive: a command that does not exist",
		}},
		{
			"key-without-setup", ledger("nested_not_translated", "*_SET_NOTE", "armv7"),
			verdicts{"*": "broken"},
		},
		{"overruns", ledger("overruns", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: overruns the 8-byte"}},
		{"loses-sign", ledger("loses_sign", "*_SET_ENTRY", "armv7"), verdicts{"*": "broken: receives different data"}},
		{
			"swaps-fields", ledger("swaps_fields", "*_GET_ENTRY", "armv7"),
			verdicts{"*": "broken: for a native caller"},
		},
		{"skips-field", ledger("skips_field", "*_GET_ENTRY", "armv7"), verdicts{"*": "broken: is left unchanged at"}},
		{
			"wrong-error", ledger("wrong_error", "*_SET_ENTRY", "armv7"),
			verdicts{"*": "broken: ERANGE and the 32-bit caller gets EDOM"},
		},
		{
			"ignores-input", ledger("ignores_input", "*_SET_ENTRY", "armv7"),
			verdicts{"*": "broken: receives different data"},
		},
		{
			"nested-not-translated", withSetup(ledger("nested_not_translated", "*_SET_NOTE", "armv7")),
			verdicts{"*": "broken: receives different data"},
		},
		{
			"oopses", ledger("oopses", "*_SET_ENTRY,*_GET_ENTRY", "armv7"),
			verdicts{"LEDGER_SET_ENTRY": "broken: kernel", "*": "translated"},
		},
		{"translating", handler("translating", ""), verdicts{"*": "translated"}},
		{"no-handler", handler("no_handler", "armv7"), verdicts{"*": "broken: ENOTTY"}},
		{
			"pointer-only", handler("pointer_only", "i386"),
			verdicts{"*": "broken: ENOTTY", "SET_U32": "translated", "SET_WITH_PACKING": "translated"},
		},
		{
			"size-masking", handler("size_masking", "i386"),
			verdicts{"*": "broken: overruns", "SET_U32": "translated", "SET_WITH_PACKING": "translated"},
		},
	})
}

func TestSurveyOfKindsOfBug(t *testing.T) {
	survey(t, []surveyCase{
		{"correct", kinds("correct", "", "armv7,i386"), verdicts{"*": "translated", "BATCH_SET": notBroken}},
		{"buggy", kinds("buggy", "", "armv7"), verdicts{
			"*": "broken", "SWAP_QUERY": "translated", "SESSION_OPEN_QUERY": "translated",
		}},
	})
}

func TestSurveyOfArraysAndUnions(t *testing.T) {
	survey(t, []surveyCase{
		{"correct", arrays("correct", "", "armv7"), verdicts{"*": "translated"}},
		{"buggy", arrays("buggy", "", "armv7"), verdicts{
			"*": "broken", "ENTRY_ADD_PREPARE": "translated", "FIRE_PREPARE": "translated",
			"TOTALS_QUERY": "translated", "KEYS_QUERY": "translated",
			"UNTITLED_SET":  "inconclusive: no call passes the union member second correctly",
			"VERSIONED_GET": "inconclusive: a bug if that is a sizeof",
			"DIRTY_SET":     "inconclusive: changes kernel memory at arrays.c",
			"LEGACY_SET":    "inconclusive: in the compat handler",
		}},
	})
}

func TestSurveyOfALockThatStaysHeld(t *testing.T) {
	command := ioctlCommand{
		header: "testdata/locked.h", modules: "testdata/locked.c", device: "/dev/locked", only: "LOCKED_SET",
		abis: "armv7",
	}
	command.prove(t).expect(t, verdicts{"LOCKED_SET": "broken: LOCKED_GET blocks after the 32-bit call"})
}

func TestSurveyOfASizeQueryInNativeUnits(t *testing.T) {
	command := ioctlCommand{
		header: "testdata/size_query.h", modules: "testdata/size_query.c", device: "/dev/size_query", abis: "armv7",
	}
	command.prove(t).expect(t, verdicts{"LANES_GET": "inconclusive: both callers get 72 in bytes"})
}

func TestSurveyOfV4l2loopback(t *testing.T) {
	tree, err := labtest.Open(t, toolbox.Auto).Software(t.Context(),
		labtest.Target(target.ArchAMD64), "v4l2loopback-dkms")
	if err != nil {
		t.Fatal(err)
	}

	sources, _ := filepath.Glob(filepath.Join(tree.Dir, "usr/src/v4l2loopback-*"))
	if len(sources) != 1 {
		t.Fatalf("the package has the sources %v", sources)
	}

	survey(t, []surveyCase{
		{
			"control",
			ioctlCommand{header: sources[0] + "/v4l2loopback.h", modules: sources[0], device: "/dev/v4l2loopback"},
			verdicts{"*": "translated"},
		},
		{"video", ioctlCommand{
			header: "linux/videodev2.h", modules: sources[0], device: "/dev/video0", setup: "v4l2.c", abis: "i386",
		},
			verdicts{"VIDIOC_QUERYCAP": "translated", "*": notBroken}},
	})
}

func TestSurveyOfBitmaps(t *testing.T) {
	command := ioctlCommand{
		header: "testdata/bitmap.h", modules: "testdata/bitmap.c", device: "/dev/bitmap", abis: "armv7",
	}
	command.prove(t).expect(t, verdicts{
		"*": "translated", "SET_WIDE_MASK": "broken: a guard page after the bitmap", "SET_LONGS": "broken",
	})
}

func TestSurveyOfBugsThatTypesDoNotReveal(t *testing.T) {
	command := ioctlCommand{header: "testdata/pool.h", modules: "testdata/pool.c", device: "/dev/pool", abis: "i386"}
	command.prove(t).expect(t, verdicts{
		"POOL_FEATURES": "broken: overruns the 4-byte", "POOL_INFO": "broken: its lower half",
		"POOL_FREE": "broken: ENOENT", "POOL_SET_OPTION": "broken: rate", "*": "translated",
	})
}
