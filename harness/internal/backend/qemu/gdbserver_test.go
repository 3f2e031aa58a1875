package qemu

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/backend"
)

func TestGDBServerPacketSizeIsReducedAndExitStatusIsParsed(t *testing.T) {
	for packet, status := range map[string]string{"$W07;process:8a#00": "exit 7", "$X0a#00": "SIGBUS"} {
		g, watcher := NewWithT(t), &exitWatcher{status: make(chan backend.Status, 1)}
		replies := withSmallPackets(strings.NewReader("+$PacketSize=20020;a+#00" + packet))

		forwarded, err := io.ReadAll(io.TeeReader(iotest.OneByteReader(replies), watcher))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(string(forwarded)).To(Equal("+$PacketSize=3000;a+#ba" + packet))
		g.Expect(watcher.status).To(Receive(WithTransform(backend.Status.String, Equal(status))))
	}
}
