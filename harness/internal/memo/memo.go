// Package memo does a piece of work once, however many goroutines ask for it.
package memo

import "sync"

// Map works out each key's value once, and remembers a failure too. The zero value is ready for use.
type Map[T any] struct{ calls sync.Map }

// Get returns what the first work for a key gave, and waits if that is under way.
func (m *Map[T]) Get(key string, work func() (T, error)) (T, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(work))
	return call.(func() (T, error))()
}
