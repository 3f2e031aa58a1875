package toolbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/shellword"
	"github.com/abilab-dev/abilab/harness/internal/toolbox/sandbox"
)

// Opener returns a toolbox's shell, and starts it on first use.
type Opener func(context.Context) (*Shell, error)

var shellCommand = []string{"/bin/sh", "-s"}

// connection is the standard input and output of the shell that a runner started.
type connection struct {
	input  io.Writer
	output io.Reader // standard output and error
	// disconnect closes the shell's input and waits until the toolbox has exited.
	disconnect func() error
}

// Shell is a running shell in a toolbox, which starts commands there. It is safe for concurrent use.
type Shell struct {
	connection
	mounts []sandbox.Bind // the cache, then Toolbox.Mounts; nil for the host runner
	logDir string

	exited   chan struct{}
	messages strings.Builder // the shell's own error messages; read only after exited is closed

	mu        sync.Mutex
	lastJobID int
	jobs      map[int]*Process
}

// Open starts a toolbox's shell, and checks that the toolbox shares the cache with this process.
func Open(ctx context.Context, runner Runner, box Toolbox, c *cache.Cache) (*Shell, error) {
	logDir, err := c.TempDir()
	if err != nil {
		return nil, err
	}

	conn, err := runner.start(ctx, box, c)
	if err != nil {
		return nil, runner.startError(err)
	}

	conn.disconnect = sync.OnceValue(conn.disconnect)
	s := &Shell{connection: conn, logDir: logDir, exited: make(chan struct{}), jobs: map[int]*Process{}}
	if runner != Host {
		s.mounts = box.binds(c.Root())[:1+len(box.Mounts)]
	}

	go s.readEvents()

	if err := s.verify(ctx, runner); err != nil {
		_ = s.Close()
		return nil, runner.startError(err)
	}
	return s, nil
}

// OnHost reports whether commands run directly on the host.
func (s *Shell) OnHost() bool { return s.mounts == nil }

// Path converts the host path of a file in the cache or in a mount to its path inside the toolbox.
func (s *Shell) Path(hostPath string) string {
	var longestMatch sandbox.Bind
	for _, m := range s.mounts {
		if strings.HasPrefix(hostPath+"/", m.Dir+"/") && len(m.Dir) >= len(longestMatch.Dir) {
			longestMatch = m
		}
	}
	return longestMatch.At + hostPath[len(longestMatch.Dir):]
}

// WithHostPaths replaces the mount points in a command's output with their host paths, which the user can open.
func (s *Shell) WithHostPaths(text string) string {
	for _, m := range s.mounts[min(1, len(s.mounts)):] { // skip the first, which is the cache
		text = strings.ReplaceAll(text, m.At+"/", m.Dir+"/")
	}
	return text
}

// Alive reports whether the shell can still run commands.
func (s *Shell) Alive() bool {
	select {
	case <-s.exited:
		return false
	default:
		return true
	}
}

// Close ends the toolbox and everything that runs in it.
func (s *Shell) Close() error {
	err := s.disconnect()
	<-s.exited
	return errors.Join(err, os.RemoveAll(s.logDir))
}

// Command is a program to run in a toolbox. Its paths are paths inside the toolbox.
type Command struct {
	Args []string
	Dir  string
	// Env has additional environment variables, as NAME=VALUE.
	Env []string
}

// Start runs a command in the background.
func (s *Shell) Start(command Command) *Process {
	s.mu.Lock()
	s.lastJobID++
	id := s.lastJobID
	p := &Process{
		shell: s, id: id, outputPath: filepath.Join(s.logDir, fmt.Sprint(id)),
		started: make(chan struct{}), ended: make(chan struct{}), stats: make(chan []string, 1),
	}

	s.jobs[id] = p
	s.mu.Unlock()

	line := "exec " + shellword.Quote(command.Args...)
	if len(command.Env) > 0 {
		line = "export " + shellword.Quote(command.Env...) + " && " + line
	}
	if command.Dir != "" {
		line = "cd " + shellword.Quote(command.Dir) + " && " + line
	}

	// Run `jobs` to reap zombies: an idle shell does not reap its finished jobs.
	s.send(fmt.Sprintf(`jobs >/dev/null; ( (%s) </dev/null >%s 2>&1 & echo "started %d $!"; `+
		`wait $! 2>/dev/null; echo "ended %[3]d $?" ) &`,
		line, shellword.Quote(s.Path(p.outputPath)), id))
	return p
}

// Run runs a command and returns its combined standard output and error.
func (s *Shell) Run(ctx context.Context, command Command) (string, error) {
	p := s.Start(command)
	defer context.AfterFunc(ctx, p.Kill)()
	output, err := p.Wait()
	if ctx.Err() != nil {
		return output, context.Cause(ctx)
	}
	return output, err
}

func (s *Shell) send(line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A failed write means that the shell has exited. Process.Wait reports that, with the reason.
	_, _ = io.WriteString(s.input, line+"\n")
}

// readEvents reads the shell's output. The scripts in Start and Process.ThreadStats print "started ID PID", "ended ID
// STATUS" and "stats ID 0 |STAT|STAT...". Any other line is an error message from the shell.
func (s *Shell) readEvents() {
	defer close(s.exited)
	const maxMessageBytes = 4096

	for lines := bufio.NewScanner(s.output); lines.Scan(); {
		var event string
		var id, pidOrStatus int
		_, err := fmt.Sscanf(lines.Text(), "%s %d %d", &event, &id, &pidOrStatus)

		s.mu.Lock()
		p := s.jobs[id]
		switch {
		case err == nil && p != nil && event == "started":
			p.pid = pidOrStatus
			close(p.started)
		case err == nil && p != nil && event == "ended":
			p.status = pidOrStatus
			close(p.ended)
			delete(s.jobs, id)
		case err == nil && event == "stats":
			if p != nil {
				p.stats <- strings.Split(lines.Text(), "|")[1:]
			}
		case s.messages.Len() < maxMessageBytes:
			s.messages.WriteString(": " + lines.Text())
		}

		s.mu.Unlock()
	}
}
