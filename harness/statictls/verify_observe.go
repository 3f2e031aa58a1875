package statictls

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/backend"
	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/session"
)

// Observation is what the real loader did.
type Observation struct {
	Verdict Verdict `json:"verdict"`
	Load    string  `json:"load,omitempty"`
	Named   string  `json:"named,omitempty"`
	// FreeBytes is nil for a refusal before main, and for one in a program that has a malloc of its own.
	FreeBytes *int64 `json:"free_bytes,omitempty"`
}

func (o Observation) String() string {
	text := "loads everything"
	if o.Verdict == Fails {
		text = fmt.Sprintf("refuses %s and names %s", o.Load, o.Named)
	}
	if o.FreeBytes == nil {
		return text + "; the free bytes could not be measured"
	}
	return fmt.Sprintf("%s, with %d bytes left", text, *o.FreeBytes)
}

// Agrees compares all that was observed with a prediction.
func (o Observation) Agrees(p Prediction) bool {
	if o.Verdict != p.Verdict || o.FreeBytes != nil && *o.FreeBytes != p.FreeBytes {
		return false
	}
	return p.Failure == nil || o.Named == p.Failure.Named && o.Load == p.Failure.Load
}

// Observe makes a prediction's loads with the real loader. The prediction only says how large a reserve to measure for.
func (g *Guest) Observe(ctx context.Context, p Prediction) (Observation, error) {
	s := p.Scenario
	if !p.Libc.HasDlopen() {
		s.Preload = append(slices.Clone(s.Preload), "libdl.so.2")
		if _, err := g.system.Predict(s); err != nil {
			return Observation{}, err
		}
	}
	// The gauges add up to more than was predicted, so that a larger reserve shows.
	gauges := bits.Len64(uint64(p.Reserve.Bytes + 1))
	if err := g.prepare(ctx, s, gauges); err != nil {
		return Observation{}, err
	}
	var stdout, stderr tail
	status, err := g.vm.Run(ctx, backend.Program{
		Args: slices.Concat([]string{enterPath, rootPath, g.system.Root.WorkDir, cmp.Or(s.Program, minimalPath)}, environment(s, p.Libc, gauges)),
		Dir:  "/", Limit: session.DefaultTimeout, Stdout: &stdout, Stderr: &stderr,
	})
	if err != nil {
		return Observation{}, err
	}
	return interpret(s, status.String(), string(stdout), string(stderr))
}

func (g *Guest) prepare(ctx context.Context, s Scenario, gauges int) error {
	if s.Minimal != nil {
		if err := g.putMinimal(ctx, s.Minimal); err != nil {
			return err
		}
	}
	if err := g.putGauges(ctx, gauges); err != nil {
		return err
	}
	return g.Copy(ctx, g.system.Root.Trail(), s.Rebuilt)
}

func environment(s Scenario, libc *Libc, gauges int) []string {
	env := []string{
		"LD_PRELOAD=" + strings.Join(slices.Concat([]string{witnessPath}, s.Preload), ":"),
		"LD_AUDIT=" + strings.Join(s.Audit, ":"),
		// With no ldconfig to make a cache, its folders go last here.
		"LD_LIBRARY_PATH=" + strings.Trim(strings.Join(slices.Concat([]string{s.LibraryPath}, libc.Configured()), ":"), ":"),
		"GLIBC_TUNABLES=" + s.Tunables,
		"ASAN_OPTIONS=verify_asan_link_order=0", // it would refuse to come after the witness
		fmt.Sprint("WITNESS_GAUGE_BYTES=", 1<<(gauges-1)),
	}
	for i := range gauges {
		env = append(env, fmt.Sprintf("WITNESS_GAUGE_%d=%s", i, gaugePath(gauges-1-i)))
	}
	for i, load := range s.Loads {
		env = append(env, fmt.Sprintf("WITNESS_LOAD_%d=%s %s", i, map[bool]string{true: "global", false: "local"}[load.Global], load.Name))
	}
	return env
}

var (
	freeLine    = regexp.MustCompile(`(?m)^witness free (\d{1,18})$`)
	refusedLine = regexp.MustCompile(`(?m)^witness refused (\d{1,9}) (.*)$`)
	refusal     = regexp.MustCompile(`^(.*): cannot allocate memory in static TLS block$|initial-exec TLS resolves to dynamic definition in (.*)$`)
	atStartUp   = regexp.MustCompile(`error while loading shared libraries: (.*): cannot allocate memory in static TLS block`)
	// The loader goes on without a preload or an auditor that it cannot load.
	ignored = regexp.MustCompile(`ERROR: ld\.so: object .*`)
)

func interpret(s Scenario, status, stdout, stderr string) (o Observation, err error) {
	if match := freeLine.FindStringSubmatch(stdout); match != nil {
		free, _ := strconv.ParseInt(match[1], 10, 64)
		o.FreeBytes = &free
	}
	refused, early := refusedLine.FindStringSubmatch(stdout), atStartUp.FindStringSubmatch(stderr)
	switch {
	case ignored.MatchString(stderr):
		return o, fmt.Errorf("the real loader said: %s", ignored.FindString(stderr))
	case early != nil:
		o.Verdict, o.Load, o.Named = Fails, cmp.Or(s.Program, MinimalProgram), rootfs.Shown(early[1])
	case refused != nil:
		i, _ := strconv.Atoi(refused[1])
		named := refusal.FindStringSubmatch(refused[2])
		if named == nil || i >= len(s.Loads) {
			return o, fmt.Errorf("a load failed for another reason than static TLS: %s", rootfs.Shown(refused[2]))
		}
		o.Verdict, o.Load, o.Named = Fails, s.Loads[i].Name, rootfs.Shown(named[1]+named[2])
	case o.FreeBytes != nil && strings.HasSuffix(stdout, "\nwitness loaded\n"):
		o.Verdict = Fits
	default:
		return o, fmt.Errorf("the program ended with %s before its loads were over%s", status, strings.TrimRight("\n"+stderr, "\n"))
	}
	return o, nil
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	const keep = 16 << 10
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-keep, 0):]
	return len(p), nil
}
