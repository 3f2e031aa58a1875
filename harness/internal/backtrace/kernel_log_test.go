package backtrace

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
)

var kernelLogs = map[string]struct{ log, frames string }{
	"arm64, in a function without a frame": {`[    2.1] pc : __pi_strlen+0x10/0x150
[    2.1] lr : poke+0x20/0xff8 [drv]
[    2.1] sp : ffff800080263a90
[    2.1] Call trace:
[    2.1]  __pi_strlen+0x10/0x150
[    2.1]  do_one_initcall+0x60/0x298
[    2.1] Code: 92402c04`, `kernel: Call trace:
  #0  __pi_strlen+0x10
  #1  poke+0x20 [drv] (from the link register)
  #2  do_one_initcall+0x60`},

	"x86": {`[    3.2] RIP: 0010:poke+0x5/0x10 [drv]
[    3.2] RSP: 0018:ffffb0a4c0223d48 EFLAGS: 00010246
[    3.2] Call Trace:
[    3.2]  <TASK>
[    3.2]  ? __die+0x23/0x70
[    3.2]  do_one_initcall+0x5b/0x310
[    3.2]  entry_SYSCALL_64_after_hwframe+0x76/0x7e
[    3.2] RIP: 0033:0x401a2c
[    3.2]  </TASK>
[    3.2] RIP: 0010:poke+0x5/0x10 [drv]`, `kernel: Call trace:
  #0  poke+0x5 [drv]
  #1  do_one_initcall+0x5b
  #2  entry_SYSCALL_64_after_hwframe+0x76`},

	"32-bit ARM, in the old and the new format": {`[    4.0][  T99] PC is at poke+0xc/0x1000 [drv]
[    4.0][  T99] LR is at do_one_initcall+0x5c/0x2a0
[    4.0][  T99] [<bf00500c>] (poke [drv]) from [<c0302240>] (do_one_initcall+0x5c/0x2a0)
[    4.0][  T99]  do_one_initcall from do_init_module+0x5c/0x214`, `kernel: Call trace:
  #0  poke+0xc [drv]
  #1  do_one_initcall+0x5c
  #2  do_init_module+0x5c`},

	"a second stack": {"Call Trace:\r\n use+0x1/0x2\r\n\r\nFreed by task 5:\r\n drop+0x3/0x4\r\n",
		`kernel: Freed by task 5:
  #0  drop+0x3`},
}

func TestCallTracesKeepTheirFramesWithoutDebugInfo(t *testing.T) {
	for name, c := range kernelLogs {
		traces := ParseKernelLog(c.log).Decode(func(string) (*DebugFile, error) { return nil, errors.New("offline") })
		NewWithT(t).Expect(traces[len(traces)-1].String()).To(Equal(c.frames+"\n  no lines: offline"), name)
	}
}

func FuzzKernelLog(f *testing.F) {
	for _, c := range kernelLogs {
		f.Add(c.log)
	}

	f.Fuzz(func(t *testing.T, log string) {
		noSymbols := func(string) (*DebugFile, error) { return &DebugFile{}, nil }
		for _, trace := range ParseKernelLog(log).Decode(noSymbols) {
			NewWithT(t).Expect(trace.Frames).NotTo(BeEmpty())
		}
	})
}
