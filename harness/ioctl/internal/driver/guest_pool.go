package driver

import (
	"runtime"
	"slices"
	"sync"

	"github.com/abilab-dev/abilab/harness/target"
)

// guestPair has a native guest and one for a 32-bit ABI, which have made the same calls. If abi is a native ABI, the
// pair is for discovery, and has only the native guest.
type guestPair struct {
	abi    target.ABI
	guests [2]*guest
}

func (pair *guestPair) close() {
	for on, g := range pair.guests {
		if g != nil {
			g.close()
			pair.guests[on] = nil
		}
	}
}

// GuestPool keeps the guests of one device between proofs. It is safe for concurrent use.
type GuestPool struct {
	mu    sync.Mutex
	pairs []*guestPair
}

// take removes a pair from the pool, or returns nil.
func (p *GuestPool) take(abi target.ABI) *guestPair {
	p.mu.Lock()
	defer p.mu.Unlock()

	at := slices.IndexFunc(p.pairs, func(pair *guestPair) bool { return pair.abi == abi })
	if at < 0 {
		return nil
	}

	pair := p.pairs[at]
	p.pairs = slices.Delete(p.pairs, at, at+1)
	return pair
}

// put adds a pair. It closes the pair instead if the pool already has as many pairs for that ABI as proofs can run in
// parallel, because an idle guest still uses memory and CPU time.
func (p *GuestPool) put(pair *guestPair) {
	p.mu.Lock()
	defer p.mu.Unlock()

	idle := 0
	for _, other := range p.pairs {
		if other.abi == pair.abi {
			idle++
		}
	}

	if idle >= runtime.GOMAXPROCS(0) {
		pair.close()
		return
	}
	p.pairs = append(p.pairs, pair)
}

// Close ends the guests.
func (p *GuestPool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()

	for _, pair := range p.pairs {
		pair.close()
	}
	p.pairs = nil
}
