package target_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/target"
)

func TestEachSelectionHasTheExpectedNumberOfTargets(t *testing.T) {
	for selection, want := range map[target.Selection]int{
		{}:                             11,
		{Release: "ALL"}:               33,
		{Release: "Sid,trixie"}:        22,
		{Arch: "arm64"}:                4,
		{Libc: "musl"}:                 5,
		{ABI: "armv7"}:                 4,
		{Arch: "amd64,arm64,amd64"}:    9,
		{ABI: "x32,i386", Libc: "all"}: 3,
	} {
		if got, err := selection.Targets(); err != nil || len(got) != want {
			t.Errorf("%+v gives %v, %v; want %d targets", selection, got, err, want)
		}
	}
}

func TestAliasesAreAcceptedInAnyLetterCase(t *testing.T) {
	got, err := target.Selection{Release: "Bookworm", Arch: "X86_64, AArch64", ABI: "i686,armHF",
		Libc: "MUSL"}.Targets()
	if want := "[bookworm/amd64/i386/musl bookworm/arm64/armv7/musl]"; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}
}

func TestInvalidSelectionErrorsGiveTheCause(t *testing.T) {
	for selection, want := range map[target.Selection]string{
		{Arch: "arm64", ABI: "x32"}:         "an arm64 kernel does not run x32 programs",
		{Arch: "arm64", ABI: "armv7,x32"}:   "does not run x32 programs",
		{Arch: "arm64,amd64", ABI: "armv7"}: "an amd64 kernel does not run armv7 programs",
		{ABI: "x32", Libc: "musl"}:          "no musl for x32",
		{Arch: "i386"}:                      `unknown arch "i386"`,
		{Release: "woody"}:                  "choose from bullseye, bookworm, trixie",
		{Libc: "glibc,"}:                    `unknown libc ""`,
	} {
		if got, err := selection.Targets(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, %v; want an error with %q", selection, got, err, want)
		}
	}
}
