package debian

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/xi2/xz"
	"pault.ag/go/debian/control"

	"github.com/abilab-dev/abilab/harness/target"
)

// UpstreamTarball returns the path of the verified .orig tarball of a source package.
func (a *Archive) UpstreamTarball(ctx context.Context, release target.Release, name string) (string, error) {
	pin, err := a.pinned(ctx, release)
	if err != nil {
		return "", err
	}

	list, err := pin.file(release, "main/source/Sources.xz")
	if err != nil {
		return "", err
	}

	compressed, err := a.download(ctx, list)
	if err != nil {
		return "", err
	}

	var tarball remoteFile
	err = eachStanza(compressed, func(stanza *control.Paragraph) error {
		if stanza.Values["Package"] != name {
			return nil
		}
		for _, file := range listedFiles(stanza.Values["Directory"], stanza.Values["Checksums-Sha256"]) {
			if strings.Contains(file.Path, ".orig.tar.") && !strings.HasSuffix(file.Path, ".asc") {
				tarball = file
			}
		}
		return nil
	})
	if err != nil || tarball.Path == "" {
		return "", errors.Join(err, fmt.Errorf("%s has no source package %s", release, name))
	}
	return a.download(ctx, tarball)
}

// eachStanza reads an xz-compressed index.
func eachStanza(path string, visit func(*control.Paragraph) error) error {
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
