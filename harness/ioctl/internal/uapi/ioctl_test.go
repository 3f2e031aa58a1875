package uapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
	"github.com/abilab-dev/abilab/harness/target"
)

func TestPassNeedsATranslatedIoctlForEachABI(t *testing.T) {
	ioctlWith := func(i386, x32 uapi.Verdict) uapi.Ioctl {
		return uapi.Ioctl{Views: []uapi.View{
			{Caller: uapi.Caller{ABI: target.AMD64}},
			{Caller: uapi.Caller{ABI: target.I386}, Proof: &uapi.Proof{Verdict: i386}},
			{Caller: uapi.Caller{ABI: target.X32}, Proof: &uapi.Proof{Verdict: x32}},
		}}
	}

	bothTranslated := ioctlWith(uapi.Translated, uapi.Translated)
	i386Only := ioctlWith(uapi.Translated, uapi.Inconclusive)
	notForX32 := uapi.Ioctl{Views: bothTranslated.Views[:2], UndefinedFor: []uapi.Caller{{ABI: target.X32}}}
	typo := []uapi.Problem{{Name: "TYPO"}}
	for name, c := range map[string]struct {
		report uapi.Report
		want   string
	}{
		"each ABI has a translated ioctl": {
			uapi.Report{Ioctls: []uapi.Ioctl{i386Only, bothTranslated}}, "false <nil>",
		},
		"one ABI has only inconclusive proofs": {
			uapi.Report{Ioctls: []uapi.Ioctl{i386Only}}, "false every proof for x32 was inconclusive",
		},
		"no call for one ABI":      {uapi.Report{Ioctls: []uapi.Ioctl{notForX32}}, "false no call was made from x32"},
		"another ioctl covers x32": {uapi.Report{Ioctls: []uapi.Ioctl{notForX32, bothTranslated}}, "false <nil>"},
		"a macro does not compile": {
			uapi.Report{Ioctls: []uapi.Ioctl{bothTranslated}, Problems: typo}, "false not all of",
		},
		"a broken ioctl takes priority over both errors": {
			uapi.Report{Ioctls: []uapi.Ioctl{ioctlWith(uapi.Broken, uapi.Inconclusive)}, Problems: typo}, "true <nil>",
		},
	} {
		if got := fmt.Sprintln(c.report.Outcome(true)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s; want %s", name, got, c.want)
		}
	}
}
