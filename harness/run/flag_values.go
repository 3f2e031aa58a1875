package run

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// The largest values of --repeat and --jobs.
const (
	maxRepeat = 100_000
	maxJobs   = 1024
)

// setCount returns a function that parses a whole number from 1 to limit into field.
func setCount(field *int, limit int) func(string, bool) error {
	return func(value string, _ bool) (err error) {
		if *field, err = strconv.Atoi(value); err != nil || *field < 1 || *field > limit {
			return fmt.Errorf("it must be a whole number from 1 to %d", limit)
		}
		return nil
	}
}

// addMirrors parses --mirror. Unlike other lists it may be empty, which selects the default.
func (s *Setup) addMirrors(value string, isRepeat bool) error {
	if isRepeat {
		value = s.Mirror + " " + value
	}
	s.Mirror = strings.TrimSpace(value)
	return nil
}

// setShuffle parses --shuffle, which chooses a seed, and --shuffle=SEED.
func (s *Setup) setShuffle(value string, _ bool) (err error) {
	const maxRandomSeed = 1_000_000

	switch value {
	case "true":
		s.Shuffle = 1 + rand.Uint64N(maxRandomSeed)
	case "false":
		s.Shuffle = 0
	default:
		if s.Shuffle, err = strconv.ParseUint(value, 10, 64); err != nil || s.Shuffle == 0 {
			return errors.New("the seed must be a whole number above 0, as in --shuffle=42")
		}
	}
	return nil
}
