package report

import (
	"encoding/json"
	"testing"
)

func FuzzResults(f *testing.F) {
	f.Add(`{"format":1,"plan":{"targets":[{"target":"a/b/c/d","checks":["s/x","s/y"]}]},
		"results":[{"check":"s/x","target":"a/b/c/d","outcome":"pass","facts":{"n":1,"t":"\u001b"}}]}`)

	f.Fuzz(func(t *testing.T, text string) {
		results, err := decode([]byte(text))
		if err != nil {
			return
		}

		savedJSON, err := json.Marshal(results)
		if err != nil {
			t.Fatal(err)
		}

		reread, err := decode(savedJSON)
		if err != nil || reread.Status() != results.Status() || reread.Text() != results.Text() {
			t.Errorf("%q is not the same once saved: %v", text, err)
		}
	})
}
