package qemu

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
)

// modprobeServer answers fixtures/modprobe.sh. It has its own virtio port, because the agent is blocked while it loads
// a module, and that module may request another one.
//
// Each request is one line. "list NAME" is answered with one line: "ok" and a word NAME:ROLE for each module to load,
// or "error" and a message. ROLE is "main" for the requested module, and "hard" or "soft" for a dependency. "get NAME"
// is answered with a line that has the size of a module of the last list, and then its bytes.
type modprobeServer struct {
	kernel   *kernel.Kernel
	onSend   func(kernel.Module)
	lastList []kernel.Module
}

// serve returns when the port is closed.
func (s *modprobeServer) serve(ctx context.Context, port io.ReadWriter) {
	for requests := bufio.NewReader(port); ; {
		line, isTruncated, err := requests.ReadLine()
		for isTruncated && err == nil {
			line = nil // no name is that long
			_, isTruncated, err = requests.ReadLine()
		}

		if err == nil {
			_, err = port.Write(s.answer(ctx, string(line)))
		}
		if err != nil {
			return
		}
	}
}

func (s *modprobeServer) answer(ctx context.Context, request string) []byte {
	verb, name, _ := strings.Cut(request, " ")
	if verb == "get" {
		var data []byte
		if i := slices.IndexFunc(s.lastList, func(m kernel.Module) bool { return m.Name == name }); i >= 0 {
			s.onSend(s.lastList[i])
			data = s.lastList[i].Data
		}
		return append(fmt.Appendln(nil, len(data)), data...)
	}

	words, err := s.list(ctx, name)
	if err != nil {
		return fmt.Appendln(nil, "error", strutil.CollapseSpace(err.Error()))
	}
	return fmt.Appendln(nil, "ok", strings.Join(words, " "))
}

func (s *modprobeServer) list(ctx context.Context, name string) (words []string, err error) {
	if s.kernel.Modules == "" {
		return nil, fmt.Errorf("no modules came with kernel %s", s.kernel.Name)
	} else if name == "" || strings.ContainsAny(name, " \t\"") {
		return nil, fmt.Errorf("%q is not the name of a module", name)
	}

	if s.lastList, err = s.kernel.LoadOrder(ctx, []string{name}); err != nil {
		return nil, err
	}

	// The module that was asked for comes after all of its hard dependencies.
	role := "main"
	for _, module := range slices.Backward(s.lastList) {
		if module.Optional {
			words = append(words, module.Name+":soft")
		} else {
			words, role = append(words, module.Name+":"+role), "hard"
		}
	}

	slices.Reverse(words)
	return words, nil
}
