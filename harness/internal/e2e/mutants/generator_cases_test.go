package mutants_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const exampleSource = `int copy(int n)
{
	size_t i = 0; struct block *b; dtv_t *dtv = 0;
	assert(n > 0);
	for (; i<n; i++) put(i);
#ifdef TLS_ABOVE_TP
	if (n >= 4 /* why */ &&
	    b) return 1;
	else n--;
#else
	other();
#endif
	while (1) break;
	return 0;
}

void load(void)
{
	if (verbose) log();
	if (p->tls.size) count++;
	else if (stack) grow();
	tls_cnt = 0;
}

void unlisted(void) { tls_cnt++; }
`

// changedLines gives, for each mutation, the line on which the mutated text differs.
func changedLines(t *testing.T, file mutatedFile) (lines []string) {
	t.Helper()
	mutations, err := file.mutations(exampleSource)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())

	for _, m := range mutations {
		lines = append(lines, strings.TrimSpace(strings.Split(m.applyTo(exampleSource), "\n")[m.line-1]))
	}
	return lines
}

func TestGeneratorNegatesConditionsDropsStatementsAndAddsOffByOnes(t *testing.T) {
	NewWithT(t).Expect(changedLines(t, mutatedFile{wholeFunctions: "copy"})).To(Equal([]string{
		"for (; !(i<n); i++) put(i);",
		"for (; i<=n; i++) put(i);",
		"for (; i<n; i++) ;",
		"if (!(n >= 4 && b)) return 1;",
		"if (n > 4 /* why */ &&",
		"else ;",
		"while (1) ;",
	}))
}

func TestGeneratorMutatesOnlyTLSStatementsWhenAsked(t *testing.T) {
	NewWithT(t).Expect(changedLines(t, mutatedFile{mixedFunctions: "load"})).To(Equal([]string{
		"if (!(p->tls.size)) count++;",
		"if (p->tls.size) ;",
		";",
	}))
}

func TestGeneratorNamesTheChangeOrTheMissingFunction(t *testing.T) {
	g := NewWithT(t)
	mutations, err := mutatedFile{file: "a.c", wholeFunctions: "unlisted"}.mutations(exampleSource)
	g.Expect(mutations, err).To(HaveLen(1))
	g.Expect(mutations[0].String()).To(Equal("a.c:25: drop `tls_cnt++;`"))

	g.Expect(mutatedFile{file: "a.c", wholeFunctions: "gone"}.mutations(exampleSource)).Error().
		To(MatchError("a.c has no function gone"))
}

func TestSampleDependsOnlyOnTheSeed(t *testing.T) {
	g := NewWithT(t)
	all, err := mutatedFile{wholeFunctions: "copy load"}.mutations(exampleSource)
	g.Expect(err).NotTo(HaveOccurred())

	const seed, otherSeed = 1, 2
	g.Expect(sample(all, 5, seed)).To(Equal(sample(all, 8, seed)[:5]))
	g.Expect(sample(all, 5, seed)).NotTo(Equal(sample(all, 5, otherSeed)))
	g.Expect(sample(all, 1000, seed)).To(ConsistOf(all))
}
