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
	Verdict        Verdict `json:"verdict"`
	Load           string  `json:"load,omitempty"`
	LibraryInError string  `json:"named,omitempty"`
	// FreeBytes is the static TLS that is left. It is nil if the loader failed before main, or if it failed in a
	// program that defines its own malloc.
	FreeBytes *int64 `json:"free_bytes,omitempty"`
}

func (o Observation) String() string {
	text := "loads everything"
	if o.Verdict == Fails {
		text = fmt.Sprintf("refuses %s with an error that names %s", o.Load, o.LibraryInError)
	}
	if o.FreeBytes == nil {
		return text + "; the free bytes could not be measured"
	}
	return fmt.Sprintf("%s, with %d bytes left", text, *o.FreeBytes)
}

// matches reports whether everything that was observed is as predicted.
func (o Observation) matches(p Prediction) bool {
	if (o.Verdict == Fails) != p.isRefused() || o.FreeBytes != nil && *o.FreeBytes != p.FreeBytes {
		return false
	}
	return !p.isRefused() || o.LibraryInError == p.Failure.LibraryInError && o.Load == p.Failure.Load
}

// Observe runs a prediction's program and loads with the real loader. It then measures the free static TLS by loading
// filler libraries with known TLS sizes. The predicted result is used only to choose those sizes.
func (v *Verifier) Observe(ctx context.Context, p Prediction) (Observation, error) {
	s := p.Scenario
	if !p.Libc.dlopenIsInLibc() {
		s.Preload = append(slices.Clone(s.Preload), "libdl.so.2")
		if _, err := v.rootFS.Predict(s); err != nil {
			return Observation{}, err
		}
	}

	// The filler libraries together have more TLS than the predicted surplus, so that the test also detects a real
	// surplus that is larger than predicted.
	fillerLibCount := bits.Len64(uint64(p.Surplus.Bytes + 1))
	if err := v.prepare(ctx, s, fillerLibCount); err != nil {
		return Observation{}, err
	}

	args := []string{chrootHelperPath, rootPath, v.rootFS.resolver.WorkDir, cmp.Or(s.Program, minimalProgramPath)}
	var stdout, stderr tailWriter
	status, err := v.vm.Run(ctx, backend.Program{
		Args: append(args, observerEnvironment(s, p.process, fillerLibCount)...),
		Dir:  "/", Limit: session.DefaultTimeout, Stdout: &stdout, Stderr: &stderr,
	})
	if err != nil {
		return Observation{}, err
	}
	return parseObservation(s, status.String(), string(stdout), string(stderr))
}

func (v *Verifier) prepare(ctx context.Context, s Scenario, fillerLibCount int) error {
	if s.minimalProgramLibc != nil {
		if err := v.putMinimalProgram(ctx, s.minimalProgramLibc); err != nil {
			return err
		}
	}

	if err := v.putFillerLibraries(ctx, fillerLibCount); err != nil {
		return err
	}
	return v.Copy(ctx, v.rootFS.resolver.Visited(), s.edits)
}

var (
	freeLine       = regexp.MustCompile(`(?m)^observer free (\d{1,18})$`)
	refusedLine    = regexp.MustCompile(`(?m)^observer refused (\d{1,9}) (.*)$`)
	refusalMessage = regexp.MustCompile(`^(.*): cannot allocate memory in static TLS block$|` +
		`initial-exec TLS resolves to dynamic definition in (.*)$`)
	startUpError = regexp.MustCompile(
		`error while loading shared libraries: (.*): cannot allocate memory in static TLS block`)
	// The loader prints this message and continues when it cannot load a preload or an auditor.
	ignoredObjectError = regexp.MustCompile(`ERROR: ld\.so: object .*`)
)

// parseObservation reads the output of fixtures/loader/observer.c and the loader's messages.
func parseObservation(s Scenario, status, stdout, stderr string) (o Observation, err error) {
	if match := freeLine.FindStringSubmatch(stdout); match != nil {
		free, _ := strconv.ParseInt(match[1], 10, 64)
		o.FreeBytes = &free
	}

	dlopenMatch, startUpMatch := refusedLine.FindStringSubmatch(stdout), startUpError.FindStringSubmatch(stderr)
	switch {
	case ignoredObjectError.MatchString(stderr):
		return o, fmt.Errorf("the real loader said: %s", ignoredObjectError.FindString(stderr))
	case startUpMatch != nil:
		o.Verdict, o.Load = Fails, cmp.Or(s.Program, minimalProgram)
		o.LibraryInError = rootfs.StripHostMount(startUpMatch[1])
	case dlopenMatch != nil:
		i, _ := strconv.Atoi(dlopenMatch[1])
		libraryMatch := refusalMessage.FindStringSubmatch(dlopenMatch[2])
		if libraryMatch == nil || i >= len(s.Loads) {
			return o, fmt.Errorf("a load failed for another reason than static TLS: %s",
				rootfs.StripHostMount(dlopenMatch[2]))
		}
		o.Verdict, o.Load = Fails, s.Loads[i].Name
		o.LibraryInError = rootfs.StripHostMount(libraryMatch[1] + libraryMatch[2])
	case o.FreeBytes != nil && strings.HasSuffix(stdout, "\nobserver loaded\n"):
		o.Verdict = Fits
	default:
		return o, fmt.Errorf("the program ended with %s before its loads finished%s",
			status, strings.TrimRight("\n"+stderr, "\n"))
	}

	return o, nil
}

// tailWriter is a writer that keeps only the last bytes written.
type tailWriter []byte

func (t *tailWriter) Write(p []byte) (int, error) {
	const maxBytes = 16 << 10
	*t = append(*t, p...)
	*t = (*t)[max(len(*t)-maxBytes, 0):]
	return len(p), nil
}
