package debian

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/xi2/xz"
	"pault.ag/go/debian/control"

	"github.com/abilab-dev/abilab/harness/target"
)

// SourceIndex returns the path of a verified copy of a release's Sources.xz.
func (a *Archive) SourceIndex(ctx context.Context, release target.Release) (string, error) {
	inRelease, err := a.cachedRelease(ctx, release)
	if err != nil {
		return "", err
	}

	list, err := inRelease.file(release, "main/source/Sources.xz")
	if err != nil {
		return "", err
	}

	return a.Download(ctx, list)
}

// EachStanza calls visit for each stanza of an xz-compressed Packages or Sources file.
func EachStanza(path string, visit func(*control.Paragraph) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	text, err := xz.NewReader(file, 0)
	if err != nil {
		return err
	}

	reader, err := control.NewParagraphReader(text, nil)
	for err == nil {
		var stanza *control.Paragraph
		if stanza, err = reader.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = visit(stanza)
		}
	}
	return err
}
