package qemu

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// frameKind and the layouts below mirror fixtures/agent/agent.h.
type frameKind uint32

const (
	frameSync frameKind = iota + 1
	frameWake
	framePut
	frameLink
	frameRun
	frameLoad
	frameMove
	frameMkdir
	frameSyncfs
	frameFilterAppends
	frameKill
	frameStdin
	frameResize
	framePeek
)

const (
	frameStdout frameKind = iota + 0x41
	frameStderr
	frameKmsg
	frameStdinReady
	frameStdinTaken
	frameKilling
	frameState
	frameDone
)

const (
	maxRequestBytes = 1 << 18
	maxRequestTexts = 4096
	maxChunkBytes   = 1 << 15
	maxInputBytes   = 1 << 16
	headerBytes     = 8
	maxReportBytes  = headerBytes + maxChunkBytes
)

var errGarbled = errors.New("the agent's channel carried garbage")

// request is what the host asks of the agent. The meaning of its fields depends on its kind.
type request struct {
	kind                 frameKind
	first, second, third uint32
	texts                []string
	content              []byte // follows the frame
}

func (r request) encode() ([]byte, error) {
	var texts []byte
	for _, text := range r.texts {
		if strings.ContainsRune(text, 0) {
			return nil, fmt.Errorf("%q holds a zero byte, which no argument or path can", text)
		}
		texts = append(append(texts, text...), 0)
	}
	if len(texts) > maxRequestBytes || len(r.texts) > maxRequestTexts {
		return nil, fmt.Errorf("arguments and environment may be %d words and %d KiB at most", maxRequestTexts-2, maxRequestBytes>>10)
	}
	numbers, err := binary.Append(nil, binary.LittleEndian, [...]uint32{r.first, r.second, r.third})
	return frame(r.kind, append(numbers, texts...)), err
}

func frame(kind frameKind, payload []byte) []byte {
	header := binary.LittleEndian.AppendUint32(nil, uint32(kind))
	return append(binary.LittleEndian.AppendUint32(header, uint32(len(payload))), payload...)
}

// done closes the answer to a request.
type done struct {
	Error      uint32
	WaitStatus uint32
	Taint      uint32
}

// readReport takes a whole frame or nothing, so that reading can go on after a deadline.
// The channel's buffer must hold maxReportBytes.
func readReport(channel *bufio.Reader) (frameKind, []byte, error) {
	header, err := channel.Peek(headerBytes)
	if err != nil {
		return 0, nil, err
	}
	kind, length := frameKind(binary.LittleEndian.Uint32(header)), binary.LittleEndian.Uint32(header[4:])
	if kind < frameStdout || kind > frameDone || length > maxChunkBytes {
		return 0, nil, fmt.Errorf("%w: a frame of kind %#x and %d bytes", errGarbled, kind, length)
	}

	whole, err := channel.Peek(headerBytes + int(length))
	if err != nil {
		return 0, nil, err
	}
	payload := bytes.Clone(whole[headerBytes:])
	_, err = channel.Discard(len(whole))
	return kind, payload, err
}

func decodeDone(payload []byte) (d done, err error) {
	if len(payload) != binary.Size(d) {
		return d, fmt.Errorf("%w: a closing frame of %d bytes", errGarbled, len(payload))
	}
	_, err = binary.Decode(payload, binary.LittleEndian, &d)
	return d, err
}
