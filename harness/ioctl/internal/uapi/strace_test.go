//go:build survey

package uapi_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/internal/labtest"
	"github.com/abilab-dev/abilab/harness/internal/toolbox"
	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/target"
)

var straceRow = regexp.MustCompile(`\{ "(.*)", "(\w+)", ([\w|]+), (\w+), (\w+) \}`)

// straceNumbers reads one of strace's tables. The result is by header, and then by ioctl.
func straceNumbers(t *testing.T, path string) map[string]map[string]uapi.Number {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}

	numbers := map[string]map[string]uapi.Number{}
	for _, row := range straceRow.FindAllStringSubmatch(string(text), -1) {
		number, numberErr := strconv.ParseUint(row[4], 0, 32)
		size, sizeErr := strconv.ParseUint(row[5], 0, 32)
		if err := errors.Join(numberErr, sizeErr); err != nil {
			t.Fatal(err)
		}

		for direction, bit := range map[string]uint64{"_IOC_WRITE": 1 << 30, "_IOC_READ": 1 << 31} {
			if strings.Contains(row[3], direction) {
				number |= bit
			}
		}
		if numbers[row[1]] == nil {
			numbers[row[1]] = map[string]uapi.Number{}
		}
		numbers[row[1]][row[2]] = uapi.Number(number | size<<16)
	}
	return numbers
}

// TestSurveyAgainstStrace compares the ioctls of each header that both strace's tables and the release have. An ioctl
// whose name is not in the release's copy of the header is from another version of Linux, and is left out.
func TestSurveyAgainstStrace(t *testing.T) {
	tables := filepath.Join(labtest.Strace.Unpack(t, "strace", "").Dir, "src/linux")
	native := straceNumbers(t, tables+"/64/ioctls_inc.h")
	compat := straceNumbers(t, tables+"/32/ioctls_inc_align32.h")

	provisioner := labtest.Open(t, toolbox.Auto)
	reader := newReader(t, provisioner, "i386")
	libc, err := provisioner.Libc(t.Context(), labtest.Target(target.ArchAMD64))
	if err != nil {
		t.Fatal(err)
	}

	var headers, total, found, typed int
	for _, header := range slices.Sorted(maps.Keys(native)) {
		text, err := os.ReadFile(filepath.Join(libc.Root, "usr/include", header))
		if err != nil {
			continue
		}

		headers++
		r := read(t, reader, uapi.Header{Name: header})
		for name, number := range native[header] {
			if !regexp.MustCompile(`\b` + name + `\b`).Match(text) {
				continue
			}

			total++
			index := slices.IndexFunc(r.Ioctls, func(i uapi.Ioctl) bool { return i.Name == name })
			if index < 0 {
				t.Logf("%s of %s is not found", name, header)
				continue
			}

			found++
			expectNumber(t, r.Ioctls[index], target.AMD64, number)
			if compatNumber, ok := compat[header][name]; ok {
				expectNumber(t, r.Ioctls[index], target.I386, compatNumber)
			}
			if r.Ioctls[index].Views[0].Argument != nil {
				typed++
			}
		}
	}

	t.Logf("%d of strace's %d ioctls in %d headers are found, and %d of them have a type",
		found, total, headers, typed)
	if total < 3000 || found < total*99/100 {
		t.Error("too few ioctls were found")
	}
}

// expectNumber accepts either width of time_t, because strace has the 64-bit one for V4L2 and the 32-bit one elsewhere.
func expectNumber(t *testing.T, ioctl uapi.Ioctl, abi target.ABI, want uapi.Number) {
	t.Helper()
	if !slices.ContainsFunc(ioctl.Views, func(v uapi.View) bool { return v.Caller.ABI == abi && v.Number == want }) {
		v, _ := ioctl.View(uapi.Caller{ABI: abi})
		t.Errorf("%s is %s for %s, and %s in strace", ioctl.Name, v.Number, abi, want)
	}
}
