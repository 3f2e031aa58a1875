// Package toolbox runs commands inside a root filesystem of Debian packages.
//
// Every runner does one thing: it starts a shell as the toolbox's first process,
// with its input and output connected to us. Commands are that shell's jobs. So
// a command costs a fork, and when our end closes, even by kill -9, the shell
// exits and the kernel ends everything else in its PID namespace.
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

// Toolbox is a root filesystem in the cache. The host runner needs none.
type Toolbox struct {
	Dir string
	Key string // a hash of its content
	// Mounts are the host's folders that it sees beside the cache.
	Mounts []Mount
	// HostFiles is set by WithHostFiles.
	HostFiles []string
	// Devices are the host's that it may open, such as /dev/kvm.
	Devices []string
}

// Mount is a folder of the host's.
type Mount struct {
	Dir      string
	Writable bool
}

// CacheMount is where the cache is inside. Folders appear at fixed paths, because kbuild breaks on spaces.
const CacheMount = "/cache"

func (b Toolbox) mountPoint(index int) string { return fmt.Sprint(b.tempDir(), "/host/", index) }

func (b Toolbox) binds(cacheRoot string) []sandbox.Bind {
	binds := []sandbox.Bind{{Dir: cacheRoot, At: CacheMount, Writable: true, Shallow: true}}
	for i, mount := range b.Mounts {
		binds = append(binds, sandbox.Bind{Dir: mount.Dir, At: b.mountPoint(i), Writable: mount.Writable})
	}
	for _, path := range b.HostFiles {
		binds = append(binds, sandbox.Bind{Dir: path, At: path})
	}
	return binds
}

func (b Toolbox) environment() []string {
	env := []string{"PATH=/usr/bin:/usr/sbin", "LC_ALL=C", "HOME=" + b.tempDir()}
	// Not always, because Debian's wineserver aborts if TMPDIR is set.
	if b.HostFiles != nil {
		env = append(env, "TMPDIR="+b.tempDir())
	}
	return env
}

// Opener gives a toolbox's shell, and opens it if need be.
type Opener func(context.Context) (*Shell, error)

var shellCommand = []string{"/bin/sh", "-s"}

// connection is a runner's link to the shell that it started.
type connection struct {
	input  io.Writer
	output io.Reader // standard output and error
	// hangUp ends the input and waits until the toolbox is gone.
	hangUp func() error
}

// Shell is an open toolbox. It is safe for concurrent use.
type Shell struct {
	connection
	places []place // nil on the host
	logs   string

	gone    chan struct{}
	chatter strings.Builder // what the shell itself said; read only once gone is closed

	mu      sync.Mutex
	lastJob int
	jobs    map[int]*Process
}

// Open enters a toolbox, and proves that the cache can be read and written from inside.
func Open(ctx context.Context, runner Runner, box Toolbox, c *cache.Cache) (*Shell, error) {
	logs, err := c.TempDir()
	if err != nil {
		return nil, err
	}
	conn, err := runner.start(ctx, box, c)
	if err != nil {
		return nil, runner.unusable(err)
	}
	conn.hangUp = sync.OnceValue(conn.hangUp)
	s := &Shell{connection: conn, logs: logs, gone: make(chan struct{}), jobs: map[int]*Process{}}
	if runner != Host {
		s.places = []place{{c.Root(), CacheMount}}
		for i, mount := range box.Mounts {
			s.places = append(s.places, place{mount.Dir, box.mountPoint(i)})
		}
	}
	go s.listen()
	const greeting = "hello"
	output, err := s.Run(ctx, Command{Args: []string{"sh", "-c", "echo " + greeting}})
	if err == nil && strings.TrimSpace(output) == greeting {
		return s, nil
	}
	_ = s.Close()
	if err == nil || errors.As(err, &ExitError{}) {
		err = errors.New("a first command in it failed, as when a remote or user-mapped Docker daemon cannot share the cache" + s.chatter.String())
	}
	return nil, runner.unusable(err)
}

type place struct{ host, inside string }

// OnHost reports whether commands are the host's own.
func (s *Shell) OnHost() bool { return s.places == nil }

// Path returns the name inside the toolbox of a file in the cache or in a mount.
func (s *Shell) Path(hostPath string) string {
	best := place{}
	for _, p := range s.places {
		if strings.HasPrefix(hostPath+"/", p.host+"/") && len(p.host) >= len(best.host) {
			best = p
		}
	}
	return best.inside + hostPath[len(best.host):]
}

// HostText puts the host's names for the mounts into a command's output, so that a user can follow them.
func (s *Shell) HostText(text string) string {
	for _, p := range s.places[min(1, len(s.places)):] {
		text = strings.ReplaceAll(text, p.inside+"/", p.host+"/")
	}
	return text
}

// Alive reports whether the toolbox can still take commands.
func (s *Shell) Alive() bool {
	select {
	case <-s.gone:
		return false
	default:
		return true
	}
}

// Close ends the toolbox and everything that runs in it.
func (s *Shell) Close() error {
	err := s.hangUp()
	<-s.gone
	return errors.Join(err, os.RemoveAll(s.logs))
}

// Command is a program to run in a toolbox. Its paths are those inside.
type Command struct {
	Args []string
	Dir  string
}

// Start runs a command in the background.
func (s *Shell) Start(command Command) *Process {
	s.mu.Lock()
	s.lastJob++
	id := s.lastJob
	p := &Process{
		shell: s, id: id, log: filepath.Join(s.logs, fmt.Sprint(id)),
		started: make(chan struct{}), ended: make(chan struct{}), stats: make(chan []string, 1),
	}
	s.jobs[id] = p
	s.mu.Unlock()

	line := "exec " + shellword.Quote(command.Args...)
	if command.Dir != "" {
		line = "cd " + shellword.Quote(command.Dir) + " && " + line
	}
	// Only jobs makes an idle shell reap the earlier ones.
	s.send(fmt.Sprintf(`jobs >/dev/null; ( (%s) </dev/null >%s 2>&1 & echo "started %d $!"; wait $! 2>/dev/null; echo "ended %[3]d $?" ) &`,
		line, shellword.Quote(s.Path(p.log)), id))
	return p
}

// Run runs a command and returns its standard output and error as one text.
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
	// A failed write means that the shell is gone, which listen reports with the reason.
	_, _ = io.WriteString(s.input, line+"\n")
}

func (s *Shell) listen() {
	defer close(s.gone)
	const maxChatter = 4096
	for lines := bufio.NewScanner(s.output); lines.Scan(); {
		var event string
		var id, number int
		_, err := fmt.Sscanf(lines.Text(), "%s %d %d", &event, &id, &number)
		s.mu.Lock()
		p := s.jobs[id]
		switch {
		case err == nil && p != nil && event == "started":
			p.pid = number
			close(p.started)
		case err == nil && p != nil && event == "ended":
			p.status = number
			close(p.ended)
			delete(s.jobs, id)
		case err == nil && event == "stats":
			if p != nil {
				p.stats <- strings.Split(lines.Text(), "|")[1:]
			}
		case s.chatter.Len() < maxChatter:
			s.chatter.WriteString(": " + lines.Text())
		}
		s.mu.Unlock()
	}
}
