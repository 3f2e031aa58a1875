// Package memo computes a value once, however many goroutines ask for it.
package memo

import "sync"

// Map computes the value for each key once. It also caches errors. The zero value is ready to use.
type Map[T any] struct{ calls sync.Map }

// Get returns the result of the first compute function given for key, and waits if that function is still running.
func (m *Map[T]) Get(key string, compute func() (T, error)) (T, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(compute))
	return call.(func() (T, error))()
}
