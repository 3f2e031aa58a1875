//go:build kconfig

package kbuild

import (
	"flag"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/internal/kernel"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
	"github.com/abilab-dev/abilab/harness/target"
	"github.com/abilab-dev/abilab/images"
)

var (
	sourceFlag   = flag.String("source", "", "a clean Linux source tree")
	archFlag     = flag.String("arch", "arm64", "the architecture; its cross gcc must be installed")
	samplesFlag  = flag.Int("samples", 200, "how many .c files to try")
	seedFlag     = flag.Uint64("seed", 1, "the seed of the sample")
	togetherFlag = flag.Bool("together", false, "find one config that builds all the files of the sample")
	matchFlag    = flag.String("match", "", "sample only the files that have this text, such as .compat_ioctl")
)

// TestOptionsAgreeWithKbuild takes a random sample of .c files. For each file, it passes the result of OptionsFor to
// the kernel's own kconfig, and asks make whether the Makefiles then list the file's object. It compiles no kernel
// code.
//
// If OptionsFor finds no options for a file that allmodconfig or allyesconfig builds, the file is reported as missed.
func TestOptionsAgreeWithKbuild(t *testing.T) {
	g, arch := NewWithT(t), target.Arch(*archFlag)
	g.Expect(*sourceFlag).To(BeADirectory(), "give a Linux source tree with -source")
	tree, err := Open(*sourceFlag, arch)
	g.Expect(err).NotTo(HaveOccurred())

	fragment, tools := baseFragment(t, arch), newKernelTools(t, arch)
	base, allModules, allBuiltIn := tools.configure("allnoconfig", fragment), tools.configure("allmodconfig", ""),
		tools.configure("allyesconfig", "")

	emptyConfig := tree.parseDotConfig("")
	var folder *buildFolder
	var alreadyBuilt, builtWithOptions, included, wrong, missed, unbuildable int
	files := sample(t, tree)
	for _, f := range files {
		file, options := f.Path, tree.OptionsFor(fragment, []File{f})
		if !*togetherFlag {
			folder = tools.withOptions(base, fragment, options)
		} else if folder == nil {
			folder = tools.withOptions(base, fragment, tree.OptionsFor(fragment, files))
		}

		switch built := folder.builds(file); {
		case built && len(options) == 0:
			alreadyBuilt++
		case built:
			builtWithOptions++
		case tree.objects[strings.TrimSuffix(file, ".c")] == nil && tree.includersCondition(emptyConfig, file) != nil:
			included++
			t.Logf("included by another file, so make cannot tell: %s with %v", file, options)
		case len(options) > 0:
			wrong++
			t.Errorf("wrong: %s is not built with %v", file, options)
		case allModules.builds(file) || allBuiltIn.builds(file):
			missed++
			t.Logf("missed: %s: %s", file, tree.WhyNotBuilt(base.config, file))
		default:
			unbuildable++
			t.Logf("not in allmodconfig or allyesconfig either: %s: %s", file, tree.WhyNotBuilt(base.config, file))
		}
	}

	t.Logf("%d built already, %d built with the options, %d wrong, %d missed; "+
		"%d included by another file, %d not for %s",
		alreadyBuilt, builtWithOptions, wrong, missed, included, unbuildable, arch)
	g.Expect(missed*20).To(BeNumerically("<", builtWithOptions), "fewer than 5% are missed")
}

func baseFragment(t *testing.T, arch target.Arch) (fragment string) {
	t.Helper()
	for _, name := range []string{"common", string(arch)} {
		text, err := fs.ReadFile(images.KernelConfigs, "kernel/"+name+".config")
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		fragment += string(text)
	}
	return fragment
}

// sample picks .c files from the whole tree, except tools and other architectures' folders.
func sample(t *testing.T, tree *Tree) (files []File) {
	t.Helper()
	NewWithT(t).Expect(fs.WalkDir(tree.files, ".", func(file string, _ fs.DirEntry, err error) error {
		if path.Ext(file) == ".c" && tree.whyOutsideKernel(file) == "" &&
			(*matchFlag == "" || strings.Contains(textfile.ReadOrEmpty(filepath.Join(*sourceFlag, file)), *matchFlag)) {
			files = append(files, File{Path: file})
		}
		return err
	})).To(Succeed())

	rand.New(rand.NewPCG(*seedFlag, 0)).Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	return files[:min(len(files), *samplesFlag)]
}

// kernelTools runs the kernel's own kconfig and make.
type kernelTools struct {
	t       *testing.T
	conf    string // the path of scripts/kconfig/conf
	env     []string
	configs map[string]*buildFolder
}

func newKernelTools(t *testing.T, arch target.Arch) *kernelTools {
	t.Helper()
	info, dir := arch.Info(), t.TempDir()
	k := &kernelTools{t: t, conf: filepath.Join(dir, "scripts/kconfig/conf"), configs: map[string]*buildFolder{}}
	k.run(dir, "make", "-C", *sourceFlag, "O="+dir, "ARCH="+info.Kbuild,
		"CROSS_COMPILE="+info.Triple+"-", "allnoconfig")

	k.env = []string{
		"srctree=" + *sourceFlag, "VPATH=" + *sourceFlag, "objtree=.", "ARCH=" + info.Kbuild, "SRCARCH=" + info.Kbuild,
		"CC=" + info.Triple + "-gcc", "LD=" + info.Triple + "-ld", "NM=" + info.Triple + "-nm", "RUSTC=false",
		"OBJCOPY=" + info.Triple + "-objcopy", "PAHOLE=false", "BINDGEN=false", "KERNELVERSION=0",
		"srcroot=" + *sourceFlag,
	}
	return k
}

func (k *kernelTools) run(dir, program string, args ...string) string {
	k.t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(k.t.Context(), program, args...)
	command.Dir, command.Env, command.Stderr = dir, append(os.Environ(), k.env...), &stderr
	output, err := command.Output()
	NewWithT(k.t).Expect(err).NotTo(HaveOccurred(), stderr.String())
	return string(output)
}

// buildFolder is a build folder with a .config.
type buildFolder struct {
	*kernelTools

	dir        string
	config     kernel.Config
	makeOutput map[string][]string // what make printed, by its arguments
}

func (k *kernelTools) configure(goal, fragment string) *buildFolder {
	if folder := k.configs[goal+fragment]; folder != nil {
		return folder
	}

	folder := &buildFolder{kernelTools: k, dir: k.t.TempDir(), makeOutput: map[string][]string{}}
	k.configs[goal+fragment] = folder
	NewWithT(k.t).Expect(os.WriteFile(filepath.Join(folder.dir, "all.config"), []byte(fragment), 0o644)).To(Succeed())
	k.run(folder.dir, "env", "KCONFIG_ALLCONFIG=1", k.conf, "--"+goal, "Kconfig")
	if textfile.ReadOrEmpty(filepath.Join(folder.dir, "include/config/auto.conf")) == "" {
		k.run(folder.dir, k.conf, "--syncconfig", "Kconfig")
	}

	folder.config = kernel.Config(textfile.ReadOrEmpty(filepath.Join(folder.dir, ".config")))
	return folder
}

// withOptions adds options to the fragment that base was made from, and checks that the fragment still takes effect.
func (k *kernelTools) withOptions(base *buildFolder, fragment string, options []string) *buildFolder {
	folder := k.configure("allnoconfig", strings.Join(append([]string{fragment}, options...), "\n"))
	for line := range strings.Lines(fragment) {
		if option, _, isSetting := strings.Cut(line, "="); isSetting && base.config.Has(option) {
			NewWithT(k.t).Expect(folder.config.Value(option)).
				To(Equal(base.config.Value(option)), "%s, %v", option, options)
		}
	}
	return folder
}

// expandWithMake returns the words of a make expression, after make has read some Makefiles.
func (f *buildFolder) expandWithMake(expression string, args ...string) []string {
	key := strings.Join(args, " ") + expression
	if _, known := f.makeOutput[key]; !known {
		args = append(args, "-s", "-r", "-I", *sourceFlag, "--eval", "print: ; @:$(info "+expression+")", "print")
		f.makeOutput[key] = strings.Fields(f.run(f.dir, "make", args...))
	}
	return f.makeOutput[key]
}

var folderTarget = regexp.MustCompile(`/(?:built-in\.a|modules\.order|lib\.a)?$`)

// builds visits the folders as kbuild does, from the top of the tree, and reports whether a Makefile lists the file's
// object.
func (f *buildFolder) builds(file string) bool {
	archMakefile := filepath.Join(*sourceFlag, "arch", target.Arch(*archFlag).Info().Kbuild, "Makefile")
	topLists := topLevelList.FindAllString(textfile.ReadOrEmpty(*sourceFlag+"/Makefile"), -1)
	roots := f.expandWithMake(". $(core-y) $(drivers-y) $(libs-y)", "--eval", strings.Join(topLists, ""),
		"-f", "include/config/auto.conf", "-f", archMakefile)
	const builtIn = true
	return slices.ContainsFunc(roots, func(root string) bool {
		return f.folderBuilds(path.Clean(folderTarget.ReplaceAllString(root, "")), builtIn, file)
	})
}

func (f *buildFolder) folderBuilds(dir string, builtIn bool, file string) bool {
	// A Makefile may list an object in another folder. Reading every Makefile for each file would take too long, so
	// read only those that are likely to list this file.
	if dir != "." && !strings.HasPrefix(file, dir+"/") && !sameSubsystem(dir+"/", file) && path.Base(dir) != "kvm" &&
		path.Dir(dir) != "arch" {
		return false
	}

	args := []string{"-f", *sourceFlag + "/scripts/Makefile.build", "obj=" + dir, "need-modorder=1", "BITS=64"}
	lists := "$(real-obj-m) $(lib-y) $(addsuffix /,$(subdir-ym))"
	if builtIn {
		args, lists = append(args, "need-builtin=1"), lists+" $(real-obj-y)"
	}

	words := f.expandWithMake(lists, args...)
	object := regexp.MustCompile("^" + regexp.QuoteMeta(strings.TrimSuffix(file, ".c")) + `(\.stub|\.pi)?\.o$`)
	if slices.ContainsFunc(words, func(word string) bool { return object.MatchString(path.Clean(word)) }) {
		return true
	}

	return slices.ContainsFunc(words, func(word string) bool {
		return strings.HasSuffix(word, "/") &&
			f.folderBuilds(path.Clean(word), slices.Contains(words, word+"built-in.a"), file)
	})
}
