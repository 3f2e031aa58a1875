package main

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/testcontainers/testcontainers-go"
)

// If testcontainers had scanned the host's processes, its session ID would be a SHA-256 and not a UUID.
func TestStartDoesNotScanTheHostsProcesses(t *testing.T) {
	NewWithT(t).Expect(testcontainers.SessionID()).To(MatchRegexp(`^[0-9a-f]{8}-`))
}
