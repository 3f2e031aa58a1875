package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

const maxResultsBytes = 256 << 20

// Read reads a results.json, or the one in a folder.
func Read(path string) (*Results, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if info.IsDir() {
		// Do not use filepath.Join. It removes "link/.." from a path, which is wrong if link is a symlink.
		return Read(strings.TrimSuffix(path, "/") + "/" + resultsFile)
	}

	text, err := textfile.ReadAtMost(path, maxResultsBytes)
	if err != nil {
		return nil, err
	}

	results, err := decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	results.Origin = path
	return results, nil
}

func decode(text []byte) (*Results, error) {
	var results Results
	err := json.Unmarshal(text, &results)
	switch {
	case results.Format > Format:
		return nil, fmt.Errorf("it has format %d, and this abilab reads format %d: upgrade abilab",
			results.Format, Format)
	case err != nil:
		return nil, fmt.Errorf("it is not a complete results.json: %w", err)
	case results.Format < 1:
		return nil, errors.New(`it is not a results.json: it has no "format"`)
	}

	if err := results.validate(); err != nil {
		return nil, err
	}

	whyMissing := func(string) string { return "the check was planned, and the file has no result for it" }
	results.Complete(whyMissing)
	if results.Patch != nil && results.Patch.Before != nil {
		results.Patch.Before.Complete(whyMissing)
	}
	return &results, nil
}

func (r *Results) validate() error {
	planned, err := plannedKeys(r.Plan.Targets)
	if err != nil {
		return err
	}

	hasResult := map[resultKey]bool{}
	for _, result := range r.Results {
		switch {
		case !slices.Contains(outcomes, result.Outcome):
			return fmt.Errorf("%s on %s has the unknown outcome %q", result.Check, result.Target, result.Outcome)
		case hasResult[result.key()]:
			return fmt.Errorf("%s on %s has two results", result.Check, result.Target)
		case len(r.Plan.Targets) > 0 && !planned[result.plannedKey()]:
			return fmt.Errorf("%s on %s has a result and is not in the plan; abilab report merges results",
				result.Check, result.Target)
		}
		hasResult[result.key()] = true
	}

	if err := validateItems(r.Results); err != nil {
		return err
	}

	if r.Patch != nil {
		if err := r.Patch.validate(); err != nil {
			return err
		}
	}

	if r.Plan.Shard != nil {
		return r.Plan.Shard.validate(r.Results)
	}
	return nil
}

func plannedKeys(targets []PlannedTarget) (map[resultKey]bool, error) {
	keys := map[resultKey]bool{}
	for _, targetPlan := range targets {
		for _, check := range targetPlan.Checks {
			if keys[resultKey{check, targetPlan.Target}] {
				return nil, fmt.Errorf("%s on %s is planned twice", check, targetPlan.Target)
			}
			keys[resultKey{check, targetPlan.Target}] = true
		}
	}
	return keys, nil
}
