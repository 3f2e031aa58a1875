package uapi

import (
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
)

func TestArgumentFilesHaveNoUnknownKeyOrRepeatedIoctl(t *testing.T) {
	files, _ := argumentFiles.ReadDir("arguments")
	for _, file := range files {
		meta, err := toml.DecodeFS(argumentFiles, "arguments/"+file.Name(), &struct{ Header []knownHeader }{})
		if err != nil || len(meta.Undecoded()) > 0 {
			t.Errorf("%s: %v, unknown keys: %v", file.Name(), err, meta.Undecoded())
		}
	}

	for _, entry := range knownHeaders() {
		count := 0
		for _, ioctls := range entry.Types {
			count += len(strings.Fields(ioctls))
		}
		if count+len(entry.UnusedFields) == 0 || count != len(entry.typeOf) {
			t.Errorf("%v names %d ioctls, of which %d are distinct", entry.Names, count, len(entry.typeOf))
		}
	}
}
