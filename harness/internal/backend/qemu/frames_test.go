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
		var ends []int
		for _, payload := range payloads {
			stream = append(stream, frame(frameStdout, payload)...)
			ends = append(ends, len(stream))
		}
		cut := rapid.IntRange(0, len(stream)).Draw(t, "cut")
		channel := bufio.NewReaderSize(iotest.OneByteReader(bytes.NewReader(stream[:cut])), maxReportBytes)
		for i, payload := range payloads {
			kind, got, err := readReport(channel)
			if ends[i] > cut {
				g.Expect(err).To(Or(MatchError(io.EOF), MatchError(io.ErrUnexpectedEOF)))
				return
			}
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(kind).To(Equal(frameStdout))
			g.Expect(string(got)).To(Equal(string(payload)))
		}
	})
}

func TestReadingGoesOnAfterADeadlineWithinAFrame(t *testing.T) {
	g, sent := NewWithT(t), bytes.Repeat([]byte("x"), maxChunkBytes)
	stream := iotest.TimeoutReader(iotest.HalfReader(bytes.NewReader(frame(frameStdout, sent))))
	channel := bufio.NewReaderSize(stream, maxReportBytes)

	g.Expect(readReport(channel)).Error().To(MatchError(iotest.ErrTimeout))
	_, payload, err := readReport(channel)
	g.Expect(payload, err).To(Equal(sent))
}

func TestRequestsKeepTheirTextsOrAreRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, texts := NewWithT(t), rapid.SliceOfN(rapid.String(), 1, 8).Draw(t, "texts")
		encoded, err := request{kind: frameRun, texts: texts}.encode()
		if strings.Contains(strings.Join(texts, ""), "\x00") {
			g.Expect(err).To(HaveOccurred())
			return
		}
		const header, numbers = 8, 12
		g.Expect(binary.LittleEndian.Uint32(encoded[4:])).To(BeEquivalentTo(len(encoded) - header))
		g.Expect(strings.Split(string(encoded[header+numbers:]), "\x00")).To(Equal(append(texts, "")))
	})
	for _, texts := range [][]string{make([]string, maxRequestTexts+1), {strings.Repeat("x", maxRequestBytes)}} {
		_, err := request{texts: texts}.encode()
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("at most")))
	}
}

func FuzzReadReport(f *testing.F) {
	f.Add(frame(frameDone, make([]byte, 12)))
	f.Add([]byte("\x41\x00\x00\x00\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		kind, payload, err := readReport(bufio.NewReaderSize(bytes.NewReader(stream), maxReportBytes))
		if err == nil && (len(payload) > maxChunkBytes || !bytes.HasPrefix(stream, frame(kind, payload))) {
			t.Errorf("read a frame of kind %#x and %d bytes that was not sent", kind, len(payload))
		}
	})
}
