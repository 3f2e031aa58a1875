package report

// group is the items that have the same key.
type group[T any] struct {
	key   string
	items []T
}

// groupBy groups items by key, in the order in which the keys first appear.
func groupBy[T any](items []T, keyOf func(T) string) (groups []group[T]) {
	indexOf := map[string]int{}

	for _, item := range items {
		key := keyOf(item)
		if _, seen := indexOf[key]; !seen {
			indexOf[key] = len(groups)
			groups = append(groups, group[T]{key: key})
		}

		g := &groups[indexOf[key]]
		g.items = append(g.items, item)
	}
	return groups
}

// keys returns the distinct keys of items, in the order in which they first appear.
func keys[T any](items []T, keyOf func(T) string) (distinct []string) {
	for _, g := range groupBy(items, keyOf) {
		distinct = append(distinct, g.key)
	}
	return distinct
}

func byCheck(r Result) string   { return r.Check }
func bySuite(r Result) string   { return SuiteOf(r.Check) }
func byTarget(r Result) string  { return r.Target }
func byMessage(r Result) string { return r.Message }
