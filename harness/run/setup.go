package run

import (
	"errors"
	"flag"

	"github.com/abilab-dev/abilab/harness/lab"
	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/harness/target"
)

// Setup says where Specs judges. The zero value means trixie's targets as Debian ships them.
type Setup struct {
	lab.Selection
	// Modules are loaded into every guest: the kernel's by name, or your own by path.
	Modules       []string
	TimeoutFactor float64
	// Out, if set, receives results.json and junit.xml.
	Out report.Folder
}

// Flags lets a test binary's flags, which are named as those of abilab run, override a setup.
func Flags(setup Setup) *Setup {
	const usage = "as for abilab run"
	for name, text := range map[string]*string{
		"release": &setup.Release, "arch": &setup.Arch, "abi": &setup.ABI, "libc": &setup.Libc, "out": (*string)(&setup.Out),
	} {
		flag.StringVar(text, name, *text, usage)
	}
	for name, list := range map[string]*[]string{"kernel": &setup.Kernel, "kconfig": &setup.Kconfig, "module": &setup.Modules, "system": &setup.Systems} {
		var given []string
		flag.Func(name, usage, func(value string) error {
			given = append(given, value)
			*list = given
			return nil
		})
	}
	flag.Float64Var(&setup.TimeoutFactor, "timeout-factor", setup.TimeoutFactor, usage)
	return &setup
}

// resolve takes the cache, mirror and runner from the environment.
func (s Setup) resolve() (targets []target.Target, options lab.Options, err error) {
	if options, err = lab.FromEnvironment(); err != nil {
		return nil, options, err
	}
	if s.TimeoutFactor > 0 {
		options.TimeoutFactor = s.TimeoutFactor
	} else if s.TimeoutFactor != 0 {
		return nil, options, errors.New("the timeout factor must be above 0")
	}
	if options.Modules, err = lab.LocateModules(s.Modules); err != nil {
		return nil, options, err
	}
	targets, options.Own, err = s.Resolve()
	return targets, options, err
}
