package coverage

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

func logRecord(kind, fellThrough byte, count uint16, number uint32, payload ...byte) []byte {
	return append(byteOrder.AppendUint32(byteOrder.AppendUint16([]byte{kind, fellThrough}, count), number), payload...)
}

// sampleLog has a block of three instructions, which runs to its end once and faults once.
var sampleLog = slices.Concat(
	logRecord(recordPage, 0, 0, 0, make([]byte, pageBytes)...),
	logRecord(recordBlock, 0, 3, 1, append(byteOrder.AppendUint64(nil, 0x1234), 2, 4, 2, 0, 0, 0, 0, 0)...),
	logRecord(recordRun, 1, 3, 1),
	logRecord(recordRun, 0, 2, 1),
)

func TestALogBecomesRuns(t *testing.T) {
	g, log := NewWithT(t), Log{recorder: NewRecorder(), check: "a", kernelStart: 1 << 63}
	g.Expect(log.parse(sampleLog)).To(Succeed())

	runs := log.recorder.trace.Runs
	g.Expect(runs).To(HaveLen(2))
	g.Expect(runs[0].Code).To(Equal(Code{Address: 0x1234, Sizes: "\x02\x04\x02", FellThrough: true}))
	g.Expect(runs[1].Code).To(Equal(Code{Address: 0x1234, Sizes: "\x02\x04"}))

	g.Expect(log.parse(logRecord(recordRun, 0, 1, 2))).To(MatchError(errDamagedLog))
}

func FuzzLog(f *testing.F) {
	f.Add(sampleLog)
	f.Fuzz(func(t *testing.T, records []byte) {
		log := Log{recorder: NewRecorder(), check: "a"}
		_ = log.parse(records)

		for _, run := range log.recorder.trace.Runs {
			NewWithT(t).Expect(run.Code.Page).To(BeNumerically("<", len(log.recorder.trace.Pages)))
		}
	})
}
