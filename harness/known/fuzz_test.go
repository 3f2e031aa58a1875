package known

import "testing"

func FuzzParse(f *testing.F) {
	f.Add("[[deviation]]\ncheck = 'a/b'\ncomponent = 'kernel'\nfrom = '5.10'\nabis = ['ARMv7']\nfacts = {errno = 'ENOTTY', n = 1}\nreason = 'r'\nsource = 's'\n")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse(text, []string{"a/b"})
		for _, d := range list {
			// A deviation without facts would explain a failure that it does not describe.
			if err != nil || d.Check != "a/b" || len(d.Facts) == 0 || d.Reason == "" {
				t.Errorf("%q gave %+v and %v", text, d, err)
			}
		}
	})
}
