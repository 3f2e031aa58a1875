package driver

import (
	"runtime"
	"testing"
)

func TestPoolKeepsOnlyAsManyPairsAsCanRunAtATime(t *testing.T) {
	var pool GuestPool
	for range runtime.GOMAXPROCS(0) + 5 {
		pool.put(&guestPair{})
	}

	if len(pool.pairs) != runtime.GOMAXPROCS(0) {
		t.Errorf("the pool has %d pairs", len(pool.pairs))
	}
}
