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
			{Name: "start", Type: integer(uapi.Unsigned, 8)}, {Name: "length", Type: integer(uapi.Signed, long), Offset: 64},
		}}}
	}
	p := plan{name: "SPAN", argument: newArgument(view(8), view(4))}
	p.trials = p.pointerTrials(false)
	return p
}

// answer is how a driver treats each call: it fails, or sets cells and leaves the others.
type answer struct {
	errno, short syscall.Errno
	// generated is the error for all but the first trial, and garbage for the one that fills the padding.
	generated, garbage syscall.Errno
	cells              map[int]int64
}

func (a answer) run(p plan, on side) run {
	r := run{ready: true, given: p.image(on, trial{})}
	for _, t := range p.trials {
		c, values := call{errno: a.errno}, map[int]int64{}
		if maps.Copy(values, t.values); t.short {
			c.errno = a.short
		}
		if t.garbage {
			c.errno = cmp.Or(c.errno, a.garbage)
		}
		if !t.given {
			c.errno = cmp.Or(c.errno, a.generated)
		}
		maps.Copy(values, a.cells)
		c.after = p.image(on, trial{values: values})
		r.calls = append(r.calls, c)
	}
	return r
}

func TestVerdicts(t *testing.T) {
	sets := func(start, length int64) answer { return answer{cells: map[int]int64{0: start, 1: length}} }
	fails := func(errno syscall.Errno) answer { return answer{errno: errno, short: errno} }
	for name, c := range map[string]struct {
		natives, narrows []answer // in turn, and over again
		want             string
	}{
		"alike":                    {[]answer{sets(5, -6)}, []answer{sets(5, -6)}, "translated: length moves"},
		"another value":            {[]answer{sets(5, 6)}, []answer{sets(5, 7)}, "broken: length comes back as 6 natively and 7"},
		"a field left out":         {[]answer{sets(5, 0)}, []answer{{cells: map[int]int64{0: 5}}}, "broken: is left at"},
		"a clock beside it":        {[]answer{sets(10, 6), sets(30, 6)}, []answer{sets(99, 6)}, "translated: varies between native runs: start"},
		"a coin that is late":      {[]answer{sets(0, 6), sets(0, 6), sets(0, 6), sets(1, 6)}, []answer{sets(1, 6)}, "translated: length moves"},
		"only a clock moves":       {[]answer{sets(5, 100), sets(5, 300)}, []answer{sets(5, 9999)}, "inconclusive: no field that moves"},
		"wrong now and then":       {[]answer{sets(5, 6)}, []answer{sets(5, 7), sets(5, 6)}, "inconclusive: in some runs"},
		"too large to tell":        {[]answer{sets(5, 1<<40)}, []answer{sets(5, 1<<31-1)}, "inconclusive: does not fit"},
		"cut in silence":           {[]answer{sets(5, 1<<40|6)}, []answer{sets(5, 6)}, "inconclusive: does not fit"},
		"rightly overflowing":      {[]answer{sets(5, 1<<40)}, []answer{fails(syscall.EOVERFLOW)}, "inconclusive: rightly if"},
		"wrongly overflowing":      {[]answer{sets(5, 6)}, []answer{fails(syscall.EOVERFLOW)}, "broken: EOVERFLOW"},
		"nothing to see":           {[]answer{{short: syscall.EFAULT}}, []answer{{short: syscall.EFAULT}}, "inconclusive: a misreading would not show"},
		"stops short":              {[]answer{{short: syscall.EFAULT}}, []answer{{}}, "inconclusive: touches length for a native caller"},
		"refused alike":            {[]answer{fails(syscall.EPERM)}, []answer{fails(syscall.EPERM)}, "inconclusive: both sides get EPERM"},
		"refused otherwise":        {[]answer{fails(syscall.EPERM)}, []answer{fails(syscall.ENOTTY)}, "broken: EPERM and this one ENOTTY"},
		"a number for an address":  {[]answer{{generated: syscall.EINVAL}}, []answer{{generated: syscall.EFAULT}}, "inconclusive: for an address"},
		"a fault for no reason":    {[]answer{{}}, []answer{{generated: syscall.EFAULT}}, "broken: reaches beyond"},
		"wants clean padding":      {[]answer{{}}, []answer{{garbage: syscall.EINVAL}}, "inconclusive: padding"},
		"unknown to both handlers": {[]answer{fails(syscall.EINVAL)}, []answer{fails(syscall.ENOTTY)}, "inconclusive: does not exist"},
	} {
		p := spanPlan()
		natives, narrows := []run{c.natives[0].run(p, native)}, []run{}
		var f finding
		for decided := false; !decided; {
			narrows = append(narrows, c.narrows[len(narrows)%len(c.narrows)].run(p, narrow))
			natives = append(natives, c.natives[len(natives)%len(c.natives)].run(p, native))
			f, decided = decide(p, natives, narrows, [2]syscall.Errno{syscall.EINVAL, syscall.ENOTTY})
		}
		if verdict, words, _ := strings.Cut(c.want, ": "); string(f.Verdict) != verdict || !strings.Contains(f.Evidence, words) {
			t.Errorf("%s: got %s: %s; want %s", name, f.Verdict, f.Evidence, c.want)
		}
	}
}

// With many trials, a coin is bound to fall one way natively and the other way here in some of them.
func TestCoinIsNotTakenForABug(t *testing.T) {
	p, random := spanPlan(), rand.New(rand.NewPCG(1, 2))
	toss := func(on side) run {
		r := answer{cells: map[int]int64{1: 6}}.run(p, on)
		for _, c := range r.calls {
			p.cells[0].set(on, c.after, 100+random.Int64N(2))
		}
		return r
	}
	for range 1000 {
		natives, narrows := []run{toss(native)}, []run{}
		var f finding
		for decided := false; !decided; {
			narrows, natives = append(narrows, toss(narrow)), append(natives, toss(native))
			f, decided = decide(p, natives, narrows, [2]syscall.Errno{})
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
		r := p.finish(narrow, transcript{output: output})
		if len(r.calls) < len(p.trials) && !r.blocked() && r.trouble == "" {
			t.Error("a report that stops early passes for a whole one")
		}
		if r.ready {
			compare(p, []run{answer{}.run(p, native)}, r, [2]syscall.Errno{}).conclude()
		}
	})
}

func TestNestedStructNeedsEvidenceOfItsOwn(t *testing.T) {
	view := func(inner uapi.View, pointer int64) uapi.View {
		return uapi.View{Number: 0x40004c01 | uapi.Number(pointer<<16), Argument: &uapi.Type{Kind: uapi.Struct, Size: pointer, Members: []uapi.Member{
			{Name: "span", Type: &uapi.Type{Kind: uapi.Pointer, Size: pointer, Element: inner.Argument}},
		}}}
	}
	span := spanPlan().views
	p := plan{argument: newArgument(view(span[native], 8), view(span[narrow], 4))}
	p.trials = p.pointerTrials(false)
	for want, a := range map[uapi.Verdict]answer{
		uapi.Inconclusive: {short: syscall.EFAULT},
		uapi.Translated:   {short: syscall.EFAULT, cells: map[int]int64{2: 77}},
	} {
		if got := compare(p, []run{a.run(p, native)}, a.run(p, narrow), [2]syscall.Errno{}).conclude(); got.Verdict != want {
			t.Errorf("got %v; want %s", got, want)
		}
	}
}
