package sequence

import "fmt"

// getRegset reads the start of a regset. The word after it must stay 0.
func getRegset(name string, note uint64, values []field) instruction {
	bytes := byteSize(values)
	if bytes < 4*dataWords {
		values = append(values[:len(values):len(values)], field{name: "the word after the buffer"})
	}

	return instruction{
		text: fmt.Sprintf("PTRACE_GETREGSET of %d bytes of %s", bytes, name), operation: opPtraceCall,
		arguments: []uint64{ptraceGetRegset, note, iovecAddress, bytes}, result: int64(bytes), output: values,
	}
}

func setRegset(name string, note uint64, values []field) instruction {
	bytes := byteSize(values)
	return instruction{
		text: fmt.Sprintf("PTRACE_SETREGSET of %d bytes of %s", bytes, name), operation: opPtraceCall,
		arguments: []uint64{ptraceSetRegset, note, iovecAddress, bytes}, result: int64(bytes), input: values,
	}
}
