package kbuild

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
)

// WhyNotBuilt says why a kernel with this .config does not build a file, as in "needs CONFIG_FUSE_FS". It returns "" if
// it finds no reason.
func (t *Tree) WhyNotBuilt(dotConfig kernel.Config, file string) string {
	c := t.parseDotConfig(dotConfig)
	if condition := t.buildCondition(c, file); condition != nil {
		return t.explain(c, condition)
	} else if reason := t.whyOutsideKernel(file); reason != "" {
		return reason
	}

	switch path.Ext(file) {
	case ".c", ".S":
		return fmt.Sprintf("no Makefile lists it for %s", t.arch)
	case ".h":
		return fmt.Sprintf("no file that is built for %s was found to include it", t.arch)
	}
	return ""
}

// WhyNotSet is like WhyNotBuilt for code under #ifdef of an option, such as CONFIG_COMPAT. It returns "" if the option
// is set.
func (t *Tree) WhyNotSet(dotConfig kernel.Config, option string) string {
	return t.explain(t.parseDotConfig(dotConfig), t.optionCondition(option))
}

func (t *Tree) parseDotConfig(dotConfig kernel.Config) *config {
	c := newConfig(t.symbols, t.symbols.parseSettings(string(dotConfig)))
	c.isDotConfig = true
	return c
}

// whyOutsideKernel explains a file whose folder is not part of this architecture's kernel, or returns "".
func (t *Tree) whyOutsideKernel(file string) string {
	switch folders := strings.Split(path.Dir(file), "/"); {
	case slices.Contains([]string{"Documentation", "scripts", "tools"}, folders[0]):
		return fmt.Sprintf("%s/ is not part of the kernel image", folders[0])
	case folders[0] == "arch" && len(folders) > 1 && !strings.HasPrefix(file, t.archFolder()):
		return "the file is only for " + folders[1]
	}
	return ""
}

// explain names the options that would make a condition true, or says why none can. It returns "" if the condition
// already holds.
func (t *Tree) explain(c *config, condition *expr) string {
	if c.isTrue(condition) {
		return ""
	}

	p := newPlanner(c, safeToBoot).plan(atLeast(condition, module))
	warning := ""
	if !p.possible() {
		p = newPlanner(c, func(setting) bool { return true }).plan(atLeast(condition, module))
		warning = "; that may break or slow the boot, so it is set only if you give it with --kconfig"
	}

	switch {
	case !p.possible():
		return t.describeBlocker(c, p.blockedBy)
	case len(p.settings) == 0:
		return ""
	}

	var options []string
	for _, line := range slices.Backward(p.settings) {
		options = append(options, line.symbol.option())
	}
	return "needs " + strings.Join(options, ", ") + warning
}

// describeBlocker says why an option cannot be turned on. chain lists the dependencies from the wanted
// option to the one that cannot be changed.
func (t *Tree) describeBlocker(c *config, chain []goal) string {
	if len(chain) == 0 {
		return "its Makefile leaves it out of this config"
	}

	// If the chain contains an option that must be off, stop there. The user does not need to be told why that option
	// is on.
	if i := slices.IndexFunc(chain, func(g goal) bool { return g.atMost }); i >= 0 {
		chain = chain[:i+1]
	}

	wanted, blocker := chain[0].expr.symbol, chain[len(chain)-1]
	cause := blocker.expr.symbol
	sentenceStart := "needs " + cause.option()
	if len(chain) > 1 {
		sentenceStart = wanted.option() + " depends on " + cause.name
	}

	switch {
	case blocker.atMost:
		return sentenceStart + " being off, and it is on"
	case cause.name == "BROKEN":
		return wanted.option() + " is marked as BROKEN"
	case cause.probesToolchain:
		return sentenceStart + ", which this toolchain does not support"
	case c.isTrue(cause.expr):
		return sentenceStart + " being built in"
	case cause.kind == undefined || cause.visible == never && cause.selectedBy == never:
		return fmt.Sprintf("%s, which %s cannot have", sentenceStart, t.arch)
	}
	return fmt.Sprintf("%s, which nothing can turn on for %s with this config", sentenceStart, t.arch)
}
