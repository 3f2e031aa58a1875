package report

// MapTargets returns a copy of unsharded results in which each target has the id that newID gives it. It leaves out a
// target whose new id is empty.
func (r *Results) MapTargets(newID func(id string) string) *Results {
	mapped := *r
	mapped.Inputs, mapped.Rerun = mapKeys(r.Inputs, newID), mapKeys(r.Rerun, newID)
	mapped.Plan.Targets, mapped.Results, mapped.logs = nil, nil, map[resultKey]string{}

	for _, planned := range r.Plan.Targets {
		if planned.Target = newID(planned.Target); planned.Target != "" {
			mapped.Plan.Targets = append(mapped.Plan.Targets, planned)
		}
	}

	for _, result := range r.Results {
		log, hasLog := r.logs[result.key()]
		if result.Target = newID(result.Target); result.Target == "" {
			continue
		}

		if mapped.Results = append(mapped.Results, result); hasLog {
			mapped.logs[result.key()] = log
		}
	}
	return &mapped
}

func mapKeys[V any](byTarget map[string]V, newID func(string) string) map[string]V {
	mapped := map[string]V{}
	for id, value := range byTarget {
		if id = newID(id); id != "" {
			mapped[id] = value
		}
	}
	return mapped
}
