package driver

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"

	"github.com/abilab-dev/abilab/harness/ioctl/internal/uapi"
)

func integer(kind uapi.Kind, size int64) *uapi.Type { return &uapi.Type{Kind: kind, Size: size} }

// spanPlan is for struct { __u64 start; long length; }, which has 16 bytes for both sides.
func spanPlan() plan {
	view := func(long int64) uapi.View {
		return uapi.View{Number: 0xc0104c01, Argument: &uapi.Type{Kind: uapi.Struct, Size: 16, Members: []uapi.Member{
			{Name: "start", Type: integer(uapi.Unsigned, 8)},
			{Name: "length", Type: integer(uapi.Signed, long), Offset: 64},
		}}}
	}

	p := plan{name: "SPAN", argument: newArgument(view(8), view(4))}
	p.trials = p.pointerTrials(false)
	return p
}

// answer describes a fake driver. Each call fails, or sets some fields and leaves the others.
type answer struct {
	errno, crossesGuard syscall.Errno
	// generated is the error for every trial but the first. garbage is the error for the trial that fills the padding.
	generated, garbage syscall.Errno
	fields             map[int]int64
}

func (a answer) run(p plan, on side) run {
	r := run{ready: true, fromSetup: p.image(on, trial{})}
	for _, t := range p.trials {
		c, values := call{errno: a.errno}, map[int]int64{}
		maps.Copy(values, t.values)
		if t.crossesGuard {
			c.errno = a.crossesGuard
		}
		if t.garbage {
			c.errno = cmp.Or(c.errno, a.garbage)
		}
		if !t.fromSetup {
			c.errno = cmp.Or(c.errno, a.generated)
		}

		maps.Copy(values, a.fields)
		c.after = p.image(on, trial{values: values})
		r.calls = append(r.calls, c)
	}

	return r
}

func TestVerdicts(t *testing.T) {
	sets := func(start, length int64) answer { return answer{fields: map[int]int64{0: start, 1: length}} }
	fails := func(errno syscall.Errno) answer { return answer{errno: errno, crossesGuard: errno} }
	for name, c := range map[string]struct {
		natives, compats []answer // used in turn, and repeated
		want             string
	}{
		"alike": {
			[]answer{sets(5, -6)}, []answer{sets(5, -6)},
			"translated: length moves",
		},
		"another value": {
			[]answer{sets(5, 6)}, []answer{sets(5, 7)},
			"broken: length comes back as 6 natively and 7",
		},
		"a field left out": {
			[]answer{sets(5, 0)}, []answer{{fields: map[int]int64{0: 5}}},
			"broken: is left at",
		},
		"another field varies": {
			[]answer{sets(10, 6), sets(30, 6)}, []answer{sets(99, 6)},
			"translated: varies between native runs: start",
		},
		"a field varies late": {
			[]answer{sets(0, 6), sets(0, 6), sets(0, 6), sets(1, 6)}, []answer{sets(1, 6)},
			"translated: length moves",
		},
		"moved field varies": {
			[]answer{sets(5, 100), sets(5, 300)}, []answer{sets(5, 9999)},
			"inconclusive: no field that moves",
		},
		"wrong now and then": {
			[]answer{sets(5, 6)}, []answer{sets(5, 7), sets(5, 6)},
			"inconclusive: in some runs",
		},
		"too large to tell": {
			[]answer{sets(5, 1<<40)}, []answer{sets(5, 1<<31-1)},
			"inconclusive: does not fit",
		},
		"silently truncated": {
			[]answer{sets(5, 1<<40|6)}, []answer{sets(5, 6)},
			"inconclusive: does not fit",
		},
		"rightly overflowing": {
			[]answer{sets(5, 1<<40)}, []answer{fails(syscall.EOVERFLOW)},
			"inconclusive: correct if",
		},
		"wrongly overflowing": {
			[]answer{sets(5, 6)}, []answer{fails(syscall.EOVERFLOW)},
			"broken: EOVERFLOW",
		},
		"nothing to see": {
			[]answer{{crossesGuard: syscall.EFAULT}}, []answer{{crossesGuard: syscall.EFAULT}},
			"inconclusive: a misreading would not show",
		},
		"stops short": {
			[]answer{{crossesGuard: syscall.EFAULT}}, []answer{{}},
			"inconclusive: touches length for a native caller",
		},
		"refused alike": {
			[]answer{fails(syscall.EPERM)}, []answer{fails(syscall.EPERM)},
			"inconclusive: both sides get EPERM",
		},
		"refused otherwise": {
			[]answer{fails(syscall.EPERM)}, []answer{fails(syscall.ENOTTY)},
			"broken: EPERM and this one ENOTTY",
		},
		"a number for an address": {
			[]answer{{generated: syscall.EINVAL}}, []answer{{generated: syscall.EFAULT}},
			"inconclusive: as an address",
		},
		"a fault for no reason": {
			[]answer{{}}, []answer{{generated: syscall.EFAULT}},
			"broken: reaches beyond",
		},
		"wants clean padding": {
			[]answer{{}}, []answer{{garbage: syscall.EINVAL}},
			"inconclusive: padding",
		},
		"unknown to both handlers": {
			[]answer{fails(syscall.EINVAL)}, []answer{fails(syscall.ENOTTY)},
			"inconclusive: does not exist",
		},
	} {
		p := spanPlan()
		natives, compats := []run{c.natives[0].run(p, native)}, []run{}
		var f finding

		for decided := false; !decided; {
			compats = append(compats, c.compats[len(compats)%len(c.compats)].run(p, compat))
			natives = append(natives, c.natives[len(natives)%len(c.natives)].run(p, native))
			f, decided = decide(p, natives, compats, errnoPair{syscall.EINVAL, syscall.ENOTTY})
		}

		verdict, words, _ := strings.Cut(c.want, ": ")
		if string(f.Verdict) != verdict || !strings.Contains(f.Evidence, words) {
			t.Errorf("%s: got %s: %s; want %s", name, f.Verdict, f.Evidence, c.want)
		}
	}
}

// With many trials, a random bit is certain to differ between the two sides in some of them.
func TestRandomValueIsNotReportedAsABug(t *testing.T) {
	p, random := spanPlan(), rand.New(rand.NewPCG(1, 2))
	randomRun := func(on side) run {
		r := answer{fields: map[int]int64{1: 6}}.run(p, on)
		for _, c := range r.calls {
			p.fields[0].set(on, c.after, 100+random.Int64N(2))
		}
		return r
	}

	for range 1000 {
		natives, compats := []run{randomRun(native)}, []run{}
		var f finding
		for decided := false; !decided; {
			compats, natives = append(compats, randomRun(compat)), append(natives, randomRun(native))
			f, decided = decide(p, natives, compats, errnoPair{})
		}
		if f.Verdict != uapi.Translated {
			t.Fatal(f.Proof)
		}
	}
}

func FuzzCallersReport(f *testing.F) {
	memory := "memory " + strings.Repeat("00", 16) + "\n"
	f.Add("ready 0 0\n" + memory + "call 0 0 0\n" + memory + "end\n")
	f.Add("ready 1 5\n" + memory + "call -1 4 1\nmemory 00")
	f.Fuzz(func(t *testing.T, output string) {
		p := spanPlan()
		r := p.toRun(compat, guestOutput{output: output})
		if len(r.calls) < len(p.trials) && !r.blocked() && r.failure == "" {
			t.Error("a truncated report was accepted as complete")
		}
		if r.ready {
			compare(p, []run{answer{}.run(p, native)}, r, errnoPair{}).conclude()
		}
	})
}

func TestNestedStructNeedsEvidenceOfItsOwn(t *testing.T) {
	view := func(inner uapi.View, pointer int64) uapi.View {
		return uapi.View{Number: 0x40004c01 | uapi.Number(pointer<<16),
			Argument: &uapi.Type{Kind: uapi.Struct, Size: pointer, Members: []uapi.Member{
				{Name: "span", Type: &uapi.Type{Kind: uapi.Pointer, Size: pointer, Element: inner.Argument}},
			}}}
	}

	span := spanPlan().views
	p := plan{argument: newArgument(view(span[native], 8), view(span[compat], 4))}
	p.trials = p.pointerTrials(false)
	for want, a := range map[uapi.Verdict]answer{
		uapi.Inconclusive: {crossesGuard: syscall.EFAULT},
		uapi.Translated:   {crossesGuard: syscall.EFAULT, fields: map[int]int64{2: 77}},
	} {
		got := compare(p, []run{a.run(p, native)}, a.run(p, compat), errnoPair{}).conclude()
		if got.Verdict != want {
			t.Errorf("got %v; want %s", got, want)
		}
	}
}
