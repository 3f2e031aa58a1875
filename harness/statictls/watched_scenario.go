package statictls

import (
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/rootfs"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/statictls/internal/watch"
)

// recording is a traced process, converted to input for the model (abilab's simulation of the loader). Its root
// filesystem is the host's, except that each mapped file has the content that it had when it was mapped.
type recording struct {
	*watch.Process
	root     *RootFS
	scenario Scenario

	names map[*watch.Library]string
	// fileByName has the file for each name in the scenario. fileByPath has the file for each rootfs.File.Path.
	fileByName, fileByPath map[string]*watch.File
	// stepCountAt has, for each event, the number of steps up to and including that event's step.
	stepCountAt map[*watch.Event]int
}

func newRecording(p *watch.Process) (*recording, error) {
	root, err := OpenRootFS("")
	if err != nil {
		return nil, err
	}

	r := &recording{
		Process: p, root: root, names: map[*watch.Library]string{}, stepCountAt: map[*watch.Event]int{},
		fileByName: map[string]*watch.File{}, fileByPath: map[string]*watch.File{},
	}

	r.scenario = Scenario{
		Program: r.nameOf(p.Program), StartupFiles: r.namesOf(p.StartupLibs), RseqBytes: HostRseqBytes(),
		X86Level: HostX86Level(), BindNow: p.Settings.BindNow, HasEveryStep: true,
		Inherited:   []string{PreloadVariable, AuditVariable, TunablesVariable},
		LibraryPath: p.Settings.LibraryPath, Tunables: p.Settings.Tunables,
		Preload: r.loadedAtStartup(p.Settings.Preload, ": "), Audit: r.loadedAtStartup(p.Settings.Audit, ":"),
	}

	// A program that is run through ld.so does not use the loader that it names.
	if program, err := root.read(r.scenario.Program); err == nil && p.Loader != nil && p.Loader.File != nil {
		r.useSavedContent(program.Interpreter, p.Loader.File)
	}

	for _, event := range p.Events {
		r.scenario.Loads = append(r.scenario.Loads, r.useTLSSteps(event.DynamicTLSUsed)...)
		r.scenario.Loads = append(r.scenario.Loads, r.stepFor(event))
		r.stepCountAt[event] = len(r.scenario.Loads)
	}
	return r, nil
}

func (r *recording) stepFor(event *watch.Event) Step {
	step := Step{Name: r.nameOf(event.Library), Namespace: event.Namespace}
	if event.Close {
		step.Action = Close
		return step
	}

	// The loader remembers a name that it has searched for, and a later DT_NEEDED entry can match it.
	if len(event.Mapped) > 0 && event.Name == path.Base(step.Name) {
		step.Name = event.Name
	}
	if event.Caller != nil {
		step.Caller = r.nameOf(event.Caller)
	}

	has := func(flag watch.Mode) bool { return event.Mode&flag != 0 }
	step.Global, step.Lazy, step.DeepBind = has(watch.Global), has(watch.Lazy), has(watch.DeepBind)
	step.NoDelete, step.Files = has(watch.NoDelete), r.namesOf(event.Mapped)
	return step
}

func (r *recording) useTLSSteps(libraries []*watch.Library) (steps []Step) {
	for _, lib := range libraries {
		steps = append(steps, Step{Action: UseTLS, Name: r.nameOf(lib), Namespace: r.namespaceOf(lib)})
	}
	return steps
}

func (r *recording) namespaceOf(lib *watch.Library) int {
	for _, event := range r.Events {
		if slices.Contains(event.Mapped, lib) {
			return event.Namespace
		}
	}
	return 0
}

// nameOf returns the path by which the model finds a library. It is usually the loader's name. It differs if:
//   - that name is relative, and the process had another working folder than abilab
//   - that name is already used for another file
func (r *recording) nameOf(lib *watch.Library) string {
	if name, isKnown := r.names[lib]; isKnown {
		return name
	}

	name := asPath(lib.Name)
	if lib.Dir != "" && lib.Dir != r.root.resolver.WorkDir {
		name = lib.Dir + "/" + strings.TrimPrefix(lib.Name, "./")
	}

	if lib.File != nil {
		name = uniquePath(r.fileByName, name, lib.File)
		r.useSavedContent(name, lib.File)
	}

	r.names[lib] = name
	return name
}

func (r *recording) namesOf(libraries []*watch.Library) []string {
	names := []string{}
	for _, lib := range libraries {
		names = append(names, r.nameOf(lib))
	}
	return names
}

// useSavedContent makes the model read the saved content of f for a name, and not the file that is now on disk.
func (r *recording) useSavedContent(name string, f *watch.File) {
	r.root.resolver.Pin(name, rootfs.File{Path: uniquePath(r.fileByPath, f.Path, f), Host: f.HostPath(), Info: f.Info})
}

// uniquePath assigns a path to a file. If another file has that path, it returns an equivalent path with "./"
// inserted.
func uniquePath(owners map[string]*watch.File, name string, f *watch.File) string {
	for owners[name] != nil && owners[name] != f {
		folder, base := path.Split(name)
		name = folder + "./" + base
	}

	owners[name] = f
	return name
}

// loadedAtStartup translates the entries of LD_PRELOAD or LD_AUDIT into the names of the files that were mapped.
func (r *recording) loadedAtStartup(list, separators string) (names []string) {
	for _, name := range strutil.Split(list, separators) {
		i := slices.IndexFunc(r.StartupLibs, func(lib *watch.Library) bool { return lib.Name == name })
		if i < 0 {
			base := path.Base(name)
			i = slices.IndexFunc(r.StartupLibs, func(lib *watch.Library) bool { return path.Base(lib.Name) == base })
		}

		if i >= 0 && strings.Contains(name, "/") {
			names = append(names, r.nameOf(r.StartupLibs[i]))
		} else if i >= 0 {
			names = append(names, name)
		}
	}
	return names
}

// libraryNamed returns the library to which the loader gave a name. If there are several, it returns the last one that
// was mapped during or before lastEvent.
func (r *recording) libraryNamed(name string, lastEvent *watch.Event) *watch.Library {
	libraries := r.StartupLibs
	for _, event := range r.Events[:slices.Index(r.Events, lastEvent)+1] {
		libraries = slices.Concat(libraries, event.Mapped)
	}

	for _, lib := range slices.Backward(libraries) {
		if lib.Name == name {
			return lib
		}
	}
	return &watch.Library{Name: name}
}

// observed returns what was seen in the process, without the model.
func (r *recording) observed() WatchedProcess {
	p := WatchedProcess{
		PID: r.PID, Program: r.scenario.Program, StartupFiles: r.scenario.StartupFiles,
		Steps: append([]Step{}, r.scenario.Loads...), Environment: []string{}, Messages: []string{},
		StaticBlocks: []Block{},
	}

	for _, variable := range r.Settings.Variables() {
		if variable.Value != "" {
			p.Environment = append(p.Environment, variable.Name+"="+variable.Value)
		}
	}

	state := r.TLSAtEnd
	for _, refusal := range slices.Backward(r.Refusals) {
		p.Messages, state = slices.Insert(p.Messages, 0, refusal.Message), refusal.State
	}

	if state != nil {
		p.FreeBytes = &state.FreeBytes
		for _, b := range state.Blocks {
			p.StaticBlocks = append(p.StaticBlocks, Block{Library: r.nameOf(b.Library), Bytes: b.Bytes, Align: b.Align})
		}
	}
	return p
}
