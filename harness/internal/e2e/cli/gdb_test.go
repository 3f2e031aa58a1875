package cli_test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

const debuggedProgram = `#include <stdlib.h>
__thread int answer = 42;
int main(int argc, char **argv)
{
	return atoi(argv[1]) + atoi(getenv("EXTRA"));
}
`

func TestGDBProgramFlagPrintsAWorkingGDBCommand(t *testing.T) {
	g, source := NewWithT(t), filepath.Join(t.TempDir(), "a program.c")
	g.Expect(os.WriteFile(source, []byte(debuggedProgram), 0o644)).To(Succeed())

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()

	abilab := exec.CommandContext(ctx, "abilab", "exec", "--arch", "arm64", "--gdb-program=0",
		"--cflags", "-O0", "--env", "EXTRA= 2", "--", source, " 5")
	stderr, err := abilab.StderrPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(abilab.Start()).To(Succeed())

	var messages string
	lines := bufio.NewScanner(stderr)
	for !strings.HasSuffix(messages, "run:") && lines.Scan() {
		messages += "\n" + lines.Text()
	}
	g.Expect(lines.Scan()).To(BeTrue(), messages)

	const gdbArgs = ` -batch -ex 'break main' -ex continue -ex 'print argv[1]' -ex 'print answer' -ex continue`
	output, err := exec.CommandContext(ctx, "sh", "-c", "exec "+lines.Text()+gdbArgs).CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	g.Expect(string(output)).To(MatchRegexp(`(?s)5\s+return atoi.*\$1 = \w+ " 5"\n\$2 = 42\n`))

	rest, _ := io.ReadAll(stderr)
	g.Expect(abilab.Wait()).To(MatchError("exit status 7"), "%s", rest)
}
