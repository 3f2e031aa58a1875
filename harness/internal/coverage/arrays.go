package coverage

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Traces and line tables have millions of rows, and decoding them would make a run about 10% slower. Their files
// therefore store each array as its length in bytes, followed by its raw memory. This is safe because only the same
// build of abilab reads the files.

const arrayAlignment = 8

// pointerFree lists the types that an array's elements can have.
type pointerFree interface {
	uint8 | uint16 | int32 | uint64 | ExecutedBlock | checkSetNode | sourceLine | stmtPosition
}

// header lists the types that a file's header can have. A header is small, so it is encoded with gob.
type header interface{ traceHeader | tableHeader }

func bytesOf[T pointerFree](array []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(array))), len(array)*int(unsafe.Sizeof(element)))
}

func writeArrays[H header](path string, fileHeader H, arrays ...[]byte) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(fileHeader); err != nil {
		return err
	}

	file, err := os.Create(path)
	if err != nil {
		return err
	}

	// Flush returns the error of any write.
	writer := bufio.NewWriterSize(file, 1<<18)
	for _, array := range append([][]byte{encoded.Bytes()}, arrays...) {
		_, _ = writer.Write(byteOrder.AppendUint64(nil, uint64(len(array))))
		_, _ = writer.Write(array)
		_, _ = writer.Write(make([]byte, paddingAfter(len(array))))
	}
	return errors.Join(writer.Flush(), file.Close())
}

func paddingAfter(length int) int { return -length & (arrayAlignment - 1) }

// mapFile maps a whole file into memory, read-only.
func mapFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
}

// arrayReader returns the arrays of a file without copying them. After an error, it returns empty ones.
type arrayReader struct {
	rest []byte
	err  error
}

func readArrays[H header](content []byte, fileHeader *H) *arrayReader {
	r := &arrayReader{rest: content}
	if encoded := nextArray[byte](r); r.err == nil {
		r.err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(fileHeader)
	}
	return r
}

func nextArray[T pointerFree](r *arrayReader) []T {
	const lengthBytes = 8
	if len(r.rest) < lengthBytes || byteOrder.Uint64(r.rest) > uint64(len(r.rest)-lengthBytes) {
		r.rest, r.err = nil, errors.New("the file is truncated")
		return nil
	}

	array := r.rest[lengthBytes:][:byteOrder.Uint64(r.rest)]
	r.rest = r.rest[min(lengthBytes+len(array)+paddingAfter(len(array)), len(r.rest)):]

	var element T
	if count := len(array) / int(unsafe.Sizeof(element)); count > 0 {
		return unsafe.Slice((*T)(unsafe.Pointer(&array[0])), count)
	}
	return nil
}
