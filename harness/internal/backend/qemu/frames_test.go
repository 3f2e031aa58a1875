package qemu

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"flag"
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestOnlyWholeFramesAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		payloads := rapid.SliceOfN(rapid.SliceOf(rapid.Byte()), 1, 8).Draw(t, "payloads")
		var stream []byte
		var frameEnds []int
		for _, payload := range payloads {
			stream = append(stream, frame(frameStdout, payload)...)
			frameEnds = append(frameEnds, len(stream))
		}

		truncateAt := rapid.IntRange(0, len(stream)).Draw(t, "cut")
		channel := bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(stream[:truncateAt])), maxReplyBytes)

		for i, payload := range payloads {
			kind, got, err := readReply(channel)
			if frameEnds[i] > truncateAt {
				g.Expect(err).To(Or(MatchError(io.EOF), MatchError(io.ErrUnexpectedEOF)))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(kind).To(Equal(frameStdout))
			g.Expect(string(got)).To(Equal(string(payload)))
		}
	})
}

func TestReadingContinuesAfterATimeoutWithinAFrame(t *testing.T) {
	g, sentPayload := NewWithT(t), bytes.Repeat([]byte("x"), maxChunkBytes)
	stream := iotest.TimeoutReader(iotest.HalfReader(bytes.NewReader(frame(frameStdout, sentPayload))))
	channel := bufio.NewReaderSize(stream, maxReplyBytes)

	g.Expect(readReply(channel)).Error().To(MatchError(iotest.ErrTimeout))
	_, payload, err := readReply(channel)
	g.Expect(payload, err).To(Equal(sentPayload))
}

func TestEncodePreservesStringsAndRejectsNULOrOversize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, strs := NewWithT(t), rapid.SliceOfN(rapid.String(), 1, 8).Draw(t, "strs")
		encoded, err := request{kind: frameRun, strings: strs}.encode()
		if strings.Contains(strings.Join(strs, ""), "\x00") {
			g.Expect(err).To(HaveOccurred())
			return
		}

		const headerBytes, argsBytes = 8, 40
		g.Expect(binary.LittleEndian.Uint32(encoded[4:])).To(BeEquivalentTo(len(encoded) - headerBytes))
		g.Expect(strings.Split(string(encoded[headerBytes+argsBytes:]), "\x00")).To(Equal(append(strs, "")))
	})

	for _, strs := range [][]string{make([]string, maxRequestStrings+1), {strings.Repeat("x", maxRequestBytes)}} {
		_, err := request{strings: strs}.encode()
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("at most")))
	}
}

func FuzzReadReply(f *testing.F) {
	f.Add(frame(frameDone, make([]byte, 12)))
	f.Add([]byte("\x41\x00\x00\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		kind, payload, err := readReply(bufio.NewReaderSize(bytes.NewReader(stream), maxReplyBytes))
		if err == nil && (len(payload) > maxChunkBytes || !bytes.HasPrefix(stream, frame(kind, payload))) {
			t.Errorf("read a frame of kind %#x and %d bytes that was not sent", kind, len(payload))
		}
	})
}
