package coverage

import (
	"errors"
	"os"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

func logRecord(kind, fellThrough byte, count uint16, number uint32, payload ...byte) []byte {
	return append(byteOrder.AppendUint32(byteOrder.AppendUint16([]byte{kind, fellThrough}, count), number), payload...)
}

// sampleLog is a log of the QEMU plugin (see fixtures/plugin/log.h). It has a block of three instructions, which runs
// to its end once and faults once.
var sampleLog = slices.Concat(
	logRecord(recordPage, 0, 0, 0, make([]byte, pageBytes)...),
	logRecord(recordBlock, 0, 3, 1, append(byteOrder.AppendUint64(nil, 0x1234), 2, 4, 2, 0, 0, 0, 0, 0)...),
	logRecord(recordRun, 1, 3, 1),
	logRecord(recordRun, 0, 2, 1),
)

func newTestLog() *Log {
	recorder := &Recorder{pageIndex: map[uint64]int32{}, trace: Trace{Sets: []checkSetNode{noChecks: {}}}}
	return &Log{recorder: recorder, check: "a", kernelStart: 1 << 63, partial: map[ExecutedBlock]int32{}}
}

func TestLogIsParsedIntoATrace(t *testing.T) {
	g, log := NewWithT(t), newTestLog()
	g.Expect(log.parse(sampleLog)).To(Succeed())

	trace := &log.recorder.trace
	g.Expect(trace.Sizes).To(Equal([]byte{2, 4, 2}))
	g.Expect(trace.Sets[1:]).To(Equal([]checkSetNode{{Rest: noChecks, Check: 0}}))
	g.Expect(trace.ExecutedBlocks).To(Equal([]ExecutedBlock{
		{Address: 0x1234, Count: 3, Checks: 1, FellThrough: true},
		{Address: 0x1234, Count: 2, Checks: 1},
	}))

	file := t.TempDir() + "/trace"
	g.Expect(trace.Save(file)).To(Succeed())
	g.Expect(WithSavedTrace(file, func(saved *Trace) error {
		g.Expect(saved).To(Equal(trace))
		return nil
	})).To(Succeed())

	g.Expect(log.parse(logRecord(recordRun, 0, 1, 2))).To(MatchError(errDamagedLog))
}

func FuzzLog(f *testing.F) {
	f.Add(sampleLog)
	f.Fuzz(func(t *testing.T, records []byte) {
		log := newTestLog()
		_ = log.parse(records)

		for _, block := range log.recorder.trace.ExecutedBlocks {
			NewWithT(t).Expect(block.Page).To(BeNumerically("<", len(log.recorder.trace.Pages)))
		}
	})
}

func FuzzTraceFile(f *testing.F) {
	log, file := newTestLog(), f.TempDir()+"/trace"
	NewWithT(f).Expect(errors.Join(log.parse(sampleLog), log.recorder.trace.Save(file))).To(Succeed())
	saved, err := os.ReadFile(file)
	NewWithT(f).Expect(err).NotTo(HaveOccurred())

	f.Add(saved)
	f.Add(saved[:len(saved)-1])
	f.Fuzz(func(t *testing.T, content []byte) {
		if trace, err := parseTrace(content); err == nil {
			parsedBytes := len(bytesOf(trace.ExecutedBlocks)) + len(trace.Sizes) + len(slices.Concat(trace.Pages...))
			NewWithT(t).Expect(parsedBytes).To(BeNumerically("<", len(content)))
		}
	})
}
