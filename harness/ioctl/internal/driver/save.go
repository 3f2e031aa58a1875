package driver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/abilab-dev/abilab/harness/internal/cache"
	"github.com/abilab-dev/abilab/harness/internal/textfile"
)

// hashLine returns the first line of a reproducer. The line opens a C comment and has a hash of the rest of the file,
// which shows later whether the user has edited the file.
func hashLine(rest string) string {
	return fmt.Sprintf("/* abilab ioctl replaces this file, unless you edit it (%.12s).\n", cache.Key(rest))
}

// oldReproducerStart matches a reproducer in the older format, which has no hash line.
var oldReproducerStart = regexp.MustCompile(
	`^/\*\n \* \S+ from \S+: .*\n \*\n \* Compare what these print:\n \*     abilab exec `)

func isUnedited(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}

	text, err := textfile.ReadFile(path)
	first, rest, _ := strings.Cut(text, "\n")
	return err == nil && (first+"\n" == hashLine(rest) || oldReproducerStart.MatchString(text))
}

// numberedPath returns STEM.c, STEM.2.c and so on. A higher number is used if a file that the user wrote or edited
// already has the name.
func numberedPath(stem string, number int) string {
	if number == 1 {
		return stem + ".c"
	}
	return fmt.Sprintf("%s.%d.c", stem, number)
}

// removeReproducers removes STEM.c, STEM.2.c and so on, except the files that the user wrote or edited.
func removeReproducers(stem string) error {
	for number := 1; ; number++ {
		path := numberedPath(stem, number)
		if _, err := os.Lstat(path); err != nil && number > 1 {
			return nil
		}
		if !isUnedited(path) {
			continue
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

// writeReproducer writes a reproducer to the first numberedPath that does not exist. text returns the content for that
// path. The content must start inside the C comment that hashLine opens.
func writeReproducer(stem string, text func(path string) string) (string, error) {
	for number := 1; ; number++ {
		path := numberedPath(stem, number)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}

		rest := text(path)
		_, err = file.WriteString(hashLine(rest) + rest)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", errors.Join(err, os.Remove(path))
		}
		return path, nil
	}
}
