package patch

import (
	"cmp"
	"errors"
	"io/fs"
	"math/bits"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/abilab-dev/abilab/harness/internal/csource"
)

// index finds the source files of the build that contain a word, and the files that include a given file. It reads each
// file only once.
type index struct {
	// files begins with the files in which some code ran, because a search can often stop after those.
	files               []*indexedFile
	includers           map[string][]string
	transitiveIncluders map[string]map[string]bool
	cachedQueries       map[query][]string
}

type indexedFile struct {
	path string
	text string
	// words is a Bloom filter of the file's words, each with its usage.
	words    []uint64
	includes []string
}

// wordUsage is how a file uses a word.
type wordUsage uint64

const (
	usageMention wordUsage = iota
	usageDefine            // after #define or #undef
	usagePaste             // next to ##
)

type query struct {
	word      string
	wordUsage wordUsage
}

// readSource reads a file of the tree. It returns "" for a file that does not exist, because Build.Inputs also lists
// generated files.
func readSource(tree, file string) (string, error) {
	text, err := os.ReadFile(filepath.Join(tree, file))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}

func (a *analyzer) sourceIndex() *index {
	if a.index != nil {
		return a.index
	}

	a.index = &index{transitiveIncluders: map[string]map[string]bool{}, cachedQueries: map[query][]string{}}
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, name := range a.inputsInSearchOrder() {
		file := &indexedFile{path: name}
		a.index.files = append(a.index.files, file)
		readers.Go(func() (err error) {
			file.text, err = readSource(a.Source, name)
			file.readWords()
			return err
		})
	}
	a.err = cmp.Or(a.err, readers.Wait())
	return a.index
}

func (a *analyzer) inputsInSearchOrder() []string {
	var withChecks, others []string
	for name := range a.Inputs {
		switch {
		case !sourceFile.MatchString(name):
		case a.anythingRanIn(name):
			withChecks = append(withChecks, name)
		default:
			others = append(others, name)
		}
	}
	slices.Sort(withChecks)
	slices.Sort(others)
	return append(withChecks, others...)
}

func (a *analyzer) anythingRanIn(file string) bool {
	for _, line := range a.Coverage[file] {
		if len(line.Hit) > 0 {
			return true
		}
	}
	return false
}

// The hash of a word is FNV-1a, computed inline because it runs over every byte of a kernel.
const fnvOffsetBasis, fnvPrime = 14695981039346656037, 1099511628211

var isWordByte = func() (table [256]bool) {
	for c := range table {
		table[c] = csource.IsWordByte(byte(c))
	}
	return table
}()

func hashWord(text string, offset int) (hash uint64, end int) {
	for hash = fnvOffsetBasis; offset < len(text) && isWordByte[text[offset]]; offset++ {
		hash = (hash ^ uint64(text[offset])) * fnvPrime
	}
	return hash, offset
}

// filterBits returns the element of the Bloom filter, and the bits in it, that are set for a word.
func (f *indexedFile) filterBits(hash uint64, usage wordUsage) (*uint64, uint64) {
	hash = (hash ^ hash>>29 + uint64(usage)) * 0x9e3779b97f4a7c15
	return &f.words[int(hash>>40)&(len(f.words)-1)], 1<<(hash>>22&63) | 1<<(hash>>28&63) | 1<<(hash>>34&63)
}

func (f *indexedFile) add(hash uint64, usage wordUsage) {
	element, mask := f.filterBits(hash, usage)
	*element |= mask
}

func (f *indexedFile) readWords() {
	text := f.text
	f.words = make([]uint64, 1<<bits.Len(uint(len(text)/128)))

	var previousWordHash uint64
	for offset := 0; offset < len(text); {
		switch c := text[offset]; {
		case isWordByte[c]:
			previousWordHash, offset = hashWord(text, offset)
			f.add(previousWordHash, usageMention)
		case c == '#':
			offset = f.readAfterHashSign(offset+1, previousWordHash)
		default:
			offset++
		}
	}
}

// readAfterHashSign records the ## operator, #define, #undef or #include that a # begins. It returns the offset at
// which to continue reading.
func (f *indexedFile) readAfterHashSign(offset int, previousWordHash uint64) int {
	skipSpace := func(offset int) int { return len(f.text) - len(strings.TrimLeft(f.text[offset:], " \t")) }

	if strings.HasPrefix(f.text[offset:], "#") {
		next, _ := hashWord(f.text, skipSpace(offset+1))
		f.add(previousWordHash, usagePaste)
		f.add(next, usagePaste)
		return offset + 1
	}

	start := skipSpace(offset)
	_, end := hashWord(f.text, start)
	switch argument := skipSpace(end); f.text[start:end] {
	case "define", "undef":
		name, _ := hashWord(f.text, argument)
		f.add(name, usageDefine)
	case "include", "include_next":
		rest := f.text[min(argument+1, len(f.text)):]
		if length := strings.IndexAny(rest, "\">\n"); length > 0 {
			f.includes = append(f.includes, rest[:length])
		}
	}
	return offset
}

// filesWith returns the source files that may use a word in the given way. The search is textual, so the word may be in
// a comment or a string.
func (x *index) filesWith(word string, usage wordUsage) []string {
	files, cached := x.cachedQueries[query{word, usage}]
	if cached {
		return files
	}

	hash, _ := hashWord(word, 0)
	for _, file := range x.files {
		if element, mask := file.filterBits(hash, usage); *element&mask == mask && file.has(word, usage) {
			files = append(files, file.path)
		}
	}
	x.cachedQueries[query{word, usage}] = files
	return files
}

// has reports whether the file really uses the word in the given way. It searches the text, to reject a false positive
// of the Bloom filter. That is cheaper than parsing the file.
func (f *indexedFile) has(word string, usage wordUsage) bool {
	for offset := 0; ; {
		index := strings.Index(f.text[offset:], word)
		if index < 0 || word == "" {
			return false
		}
		before, after := f.text[:offset+index], f.text[offset+index+len(word):]
		offset += index + len(word)
		if before != "" && isWordByte[before[len(before)-1]] || after != "" && isWordByte[after[0]] {
			continue
		}

		before, after = strings.TrimRight(before, " \t"), strings.TrimLeft(after, " \t")
		isDefined := strings.HasSuffix(before, "define") || strings.HasSuffix(before, "undef")
		isPasted := strings.HasSuffix(before, "##") || strings.HasPrefix(after, "##")
		if usage == usageMention || usage == usageDefine && isDefined || usage == usagePaste && isPasted {
			return true
		}
	}
}

// includes reports whether file may include other, directly or through any number of headers. It is also true if the
// two are the same file.
func (x *index) includes(file, other string) bool {
	if x.includers == nil {
		x.findIncluders()
	}

	if x.transitiveIncluders[other] == nil {
		transitiveIncluders := map[string]bool{other: true}
		for queue := []string{other}; len(queue) > 0; queue = queue[1:] {
			for _, includer := range x.includers[queue[0]] {
				if !transitiveIncluders[includer] {
					transitiveIncluders[includer], queue = true, append(queue, includer)
				}
			}
		}
		x.transitiveIncluders[other] = transitiveIncluders
	}
	return x.transitiveIncluders[other][file]
}

// findIncluders matches each #include with the files whose paths end with the included name, because the compiler's
// search path is not known.
func (x *index) findIncluders() {
	bySuffix := map[string][]string{}
	for _, file := range x.files {
		name := strings.TrimSuffix(file.path, ".in") // musl generates bits/syscall.h from syscall.h.in
		for more := true; more; _, name, more = strings.Cut(name, "/") {
			bySuffix[name] = append(bySuffix[name], file.path)
		}
	}

	x.includers = map[string][]string{}
	for _, file := range x.files {
		for _, name := range file.includes {
			targets := bySuffix[name]
			if sibling := path.Join(path.Dir(file.path), name); sibling != file.path && bySuffix[sibling] != nil {
				targets = bySuffix[sibling]
			} else if targets == nil { // kbuild generates asm/x.h for an arch that uses asm-generic/x.h
				targets = bySuffix[strings.Replace(strings.TrimLeft(name, "./"), "asm/", "asm-generic/", 1)]
			}

			for _, target := range targets {
				x.includers[target] = append(x.includers[target], file.path)
			}
		}
	}
}
