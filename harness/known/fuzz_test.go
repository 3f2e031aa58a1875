package known

import "testing"

func FuzzParse(f *testing.F) {
	f.Add("[[deviation]]\ncheck = 'a/b'\ncomponent = 'kernel'\nfrom = '5.10'\nabis = ['ARMv7']\n" +
		"facts = {errno = 'ENOTTY', n = 1}\nreason = 'r'\nsource = 's'\n")
	f.Add("[[deviation]]\nchecks = ['a/b']\ncomponent = 'musl'\nversions = [\n{before = 'v1.2-rc1'},\n]\n" +
		"reason = 'r'\nsource = 's'\n[[deviation.case]]\ndies = [{probe = 'a.c', status = 'SIGBUS'}]\n")

	f.Fuzz(func(t *testing.T, text string) {
		list, err := Parse(text, []string{"a/b"})
		for _, d := range list {
			// Every deviation must list wrong facts or probes that die. Otherwise it could match an unrelated failure.
			if err != nil || d.Check != "a/b" && d.Check != "kernel/boot" || len(d.Facts)+len(d.Deaths) == 0 ||
				d.Reason == "" {
				t.Errorf("%q gave %+v and %v", text, d, err)
			}
		}
	})
}
