package debian

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unsafe"

	"pault.ag/go/debian/control"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/strutil"
	"github.com/abilab-dev/abilab/harness/internal/version"
	"github.com/abilab-dev/abilab/harness/target"
)

// Package is one version of a binary package.
type Package struct {
	Name    string     `json:"name"`
	Version string     `json:"version"`
	File    RemoteFile `json:"file"`

	depends string
}

// index is a Packages file reduced to one line of tab-separated columns for
// each package. Searching that text is quicker, and far smaller, than a map.
type index string

const (
	columnName = iota
	columnVersion
	columnPath
	columnSize
	columnSHA256
	columnProvides
	columnDepends
	columnCount
)

func packagesFile(arch string) string { return "main/binary-" + arch + "/Packages.xz" }

func (a *Archive) index(
	ctx context.Context, inRelease releaseFile, release target.Release, arch string,
) (index, error) {
	file, err := a.indexFile(ctx, inRelease, release, packagesFile(arch))
	if err != nil {
		return "", err
	}

	const name = "packages.tsv"
	dir, err := a.cache.Dir(ctx, cache.Indexes, cache.Key(name, file.SHA256), func(dir string) error {
		const steps = 2 // download, then convert
		task := a.progress.Begin(fmt.Sprintf("reading the index of %s/%s", release, arch), steps)
		defer task.End()
		packagesXZ, err := a.Download(ctx, file)
		if errors.Is(err, errWrongHash) {
			// The hash is probably wrong because the mirror now has a newer index. Every point release uses the same
			// file name.
			return staleIndexError{err}
		} else if err != nil {
			return err
		}

		task.Advance(1)
		return writeIndex(packagesXZ, filepath.Join(dir, name))
	})
	if err != nil {
		return "", err
	}

	text, err := os.ReadFile(filepath.Join(dir, name))
	// Convert without copying: nothing else refers to these bytes, and a copy would be a run's largest allocation.
	return index(unsafe.String(unsafe.SliceData(text), len(text))), err
}

func writeIndex(packagesXZ, outPath string) error {
	out, err := os.Create(outPath)
	if err != nil {
		return err
	}

	lines := bufio.NewWriter(out)
	oneLine := strings.NewReplacer("\n", " ", "\t", " ")
	err = EachStanza(packagesXZ, func(stanza *control.Paragraph) error {
		field := func(name string) string { return oneLine.Replace(stanza.Values[name]) }
		row := [columnCount]string{
			field("Package"), field("Version"), field("Filename"), field("Size"), field("SHA256"), field("Provides"),
			strings.Trim(field("Pre-Depends")+", "+field("Depends"), ", "),
		}
		_, err := lines.WriteString("\n" + strings.Join(row[:], "\t"))
		return err
	})
	return errors.Join(err, lines.Flush(), out.Close())
}

// find returns the newest package with a name. If there is none, it returns the first package that lists the name in
// Provides. As in apt, name=version asks for exactly that version.
func (x index) find(name string) (newest Package, ok bool) {
	rowStart := "\n" + strings.Replace(name, "=", "\t", 1) + "\t"
	for rest := string(x); ; {
		rowOffset := strings.Index(rest, rowStart)
		if rowOffset < 0 {
			break
		}
		rest = rest[rowOffset+1:]
		row := strings.Split(strutil.FirstLine(rest), "\t")
		if p, valid := parseRow(row); valid && (!ok || version.Older(newest.Version, p.Version)) {
			newest, ok = p, true
		}
	}
	if ok {
		return newest, true
	}
	return x.provider(name)
}

func (x index) provider(name string) (Package, bool) {
	for line := range strings.SplitSeq(string(x), "\n") {
		if !strings.Contains(line, name) {
			continue
		}

		row := strings.Split(line, "\t")
		p, valid := parseRow(row)
		if !valid {
			continue
		}

		for provided := range strings.SplitSeq(row[columnProvides], ", ") {
			if word, _, _ := strings.Cut(provided, " "); word == name {
				return p, true
			}
		}
	}
	return Package{}, false
}

func parseRow(row []string) (Package, bool) {
	if len(row) != columnCount {
		return Package{}, false
	}
	size, err := strconv.ParseInt(row[columnSize], 10, 64)
	file := RemoteFile{row[columnPath], size, row[columnSHA256]}
	return Package{row[columnName], row[columnVersion], file, row[columnDepends]}, err == nil
}
