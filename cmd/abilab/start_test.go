package main

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/testcontainers/testcontainers-go"
)

// After a scan, the session ID would be a SHA-256.
func TestStartDoesNotScanTheHostsProcesses(t *testing.T) {
	NewWithT(t).Expect(testcontainers.SessionID()).To(MatchRegexp(`^[0-9a-f]{8}-`))
}
