//go:build formats

package formats_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/abilab-dev/abilab/harness/report"
)

// minContrastScript computes ten times the lowest WCAG contrast ratio of any text on the page. WCAG level AA requires
// a ratio of at least 4.5.
const minContrastScript = `(() => {
	const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3).map(v => v / 255)
		.map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4)
		.reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
	const backgroundOf = e => getComputedStyle(e).backgroundColor === "rgba(0, 0, 0, 0)"
		? backgroundOf(e.parentNode) : getComputedStyle(e).backgroundColor;
	const ratios = [...document.querySelectorAll("body *")]
		.filter(e => e.checkVisibility() && e.firstChild?.data?.trim())
		.map(e => luminance(getComputedStyle(e).color) / luminance(backgroundOf(e)));
	return Math.floor(10 * Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio))));
})()`

const atLeast45Pattern = `^(4[5-9]|[5-9]\d)$`

func TestHTMLReportWorksInChromium(t *testing.T) {
	g, results, b := NewWithT(t), fakeResults(t, mixedOutcomes), openBrowser(t)
	baseline := saveResults(t, fakeResults(t, allPass))
	url := "file://" + renderReport(t, report.Failed, "html", saveResults(t, results), "--baseline", baseline)
	b.setDisplay("light", 1500, 950)
	b.load(url)
	const focusedElement = "document.activeElement"

	t.Log("failures and changes come first, and the first failure is open")
	g.Expect(b.text("h1")).To(ContainSubstring("FAILED"))
	g.Expect(b.countVisible("#grid td[data-cell]")).To(Equal(len(results.Results)))
	g.Expect(b.eval("scroller.scrollWidth <= scroller.clientWidth")).To(
		Equal("true"), "all 33 targets fit side by side")
	g.Expect(b.eval(`[...document.querySelector("#grid tbody").rows].map(row => row.cells[0].innerText)`)).To(
		Equal("Failures and changes," + failingCheck + ",errno/threads-isolated,compat/no-handler"))
	for _, part := range []string{
		failingTarget, results.Checks[failingCheck].Claim, results.Checks[failingCheck].Source,
		"pass -> fail", "72623859790382857", "elsewhere: 1664 on 17 targets",
		"</script><img src=x onerror=alert(1)>", "abilab run " + failingCheck + " --arch arm64",
	} {
		g.Expect(b.text("#details")).To(ContainSubstring(part))
	}

	g.Expect(b.text("#chart")).To(MatchRegexp(failingTarget + `\s+832 \(was 1664\)`))
	g.Expect(b.eval(`[...new Set([...document.querySelectorAll("#chart rect")]
		.map(bar => bar.getAttribute("width")))]`)).To(Equal("100.0%,0.0%,50.0%"))

	t.Log("each outcome has its own mark, and all text can be read in light and dark")
	g.Expect(b.eval(`new Set([...document.querySelectorAll("#grid td[data-cell]")].map(td => td.innerText)).size`)).To(
		Equal("6"))
	for scheme, background := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(17, 20, 24)"} {
		b.setDisplay(scheme, 1500, 950)
		g.Expect(b.eval("getComputedStyle(document.body).backgroundColor")).To(Equal(background))
		g.Expect(b.eval(minContrastScript)).To(MatchRegexp(atLeast45Pattern), "ten times the contrast, in "+scheme)
		b.eval("chart.scrollIntoView()")
		b.screenshot(scheme + "-chart")
		b.eval("scrollTo(0, 0)")
		b.screenshot(scheme)
	}

	t.Log("every part of the page can be reached with the keyboard")
	for tabs := 0; b.eval(focusedElement+".tagName") != "TD"; tabs++ {
		g.Expect(tabs).To(BeNumerically("<", 20))
		b.press("Tab")
	}

	for _, step := range []struct{ keys, wantCell string }{
		{"ArrowLeft", failingCheck + "@trixie/armv7/armv7/glibc"},
		{"Home", failingCheck + "@bullseye/amd64/amd64/glibc"},
		{"ArrowDown ArrowRight", "errno/threads-isolated@bullseye/amd64/amd64/musl"},
		{"n", "errno/threads-isolated@bullseye/amd64/i386/musl"},
		{"n", "compat/no-handler@bookworm/amd64/x32/glibc"},
		{"p p", failingCheck + "@" + failingTarget},
		{"Enter Escape End", failingCheck + "@trixie/arm64/armv7/glibc"},
	} {
		b.press(strings.Fields(step.keys)...)
		check, targetName, _ := strings.Cut(step.wantCell, "@")
		g.Expect(b.eval("location.hash")).To(Equal("#"+step.wantCell), step.keys)
		g.Expect(b.text("#details")).To(And(HavePrefix(check), ContainSubstring(" on "+targetName)))
		g.Expect(b.eval(focusedElement + ".ariaSelected")).To(Equal("true"))
	}

	b.press("Enter")
	g.Expect(b.eval(focusedElement + ".id")).To(Equal("details"))

	t.Log("filters hide rows and columns, and a button in the list of notices clears them to show its result")
	b.press(strings.Split("/no-handler", "")...)
	b.press("Tab")
	b.press(strings.Split("X32 book", "")...)
	g.Expect(b.countVisible("#targets th")).To(Equal(1))
	g.Expect(b.countVisible("#grid td[data-cell]")).To(And(Equal(b.countVisible("tr.check")), BeNumerically("<", 5)))
	g.Expect(b.text("#details")).To(ContainSubstring("known on bookworm/amd64/x32/glibc"))
	b.screenshot("filtered")
	b.press("z")
	g.Expect(b.text("#details")).To(Equal("No check matches the filters."))
	b.eval(`document.querySelector("#notices button").focus()`)
	b.press("Enter")
	g.Expect(b.countVisible("#grid td[data-cell]")).To(Equal(len(results.Results)))
	b.eval(`document.querySelector("[name=show]").focus()`)
	b.press("ArrowRight")
	g.Expect(b.countVisible("tr.check")).To(Equal(3), "changed")
	b.press("ArrowRight")
	g.Expect(b.text("output")).To(Equal(fmt.Sprintf("1 of %d checks, 33 of 33 targets", len(results.Checks))))

	t.Log("a link opens its cell, and a phone needs no sideways scrolling outside the grid")
	b.setDisplay("light", 400, 800)
	b.load("about:blank")
	b.load(url + "#compat/no-handler@trixie/amd64/i386/musl")
	g.Expect(b.text("#details")).To(ContainSubstring("fixed on trixie/amd64/i386/musl"))
	g.Expect(b.eval("document.documentElement.scrollWidth <= innerWidth")).To(Equal("true"))
	b.screenshot("narrow")

	t.Log("the page made no request, logged no error and threw no exception, and guest output created no element")
	g.Expect(b.eval("[document.images.length, document.scripts.length]")).To(Equal("0,2")) // the page's own 2 scripts
	g.Expect(b.events["Network.requestWillBeSent"]).To(HaveEach(ContainSubstring(`"url":"` + url + `"`)))
	g.Expect(append(b.events["Log.entryAdded"], b.events["Runtime.exceptionThrown"]...)).To(BeEmpty())
}

func TestNightlyJobResultsAppearInTheGrid(t *testing.T) {
	g, b := NewWithT(t), openBrowser(t)
	// Each job of the nightly run has a result "part/JOB" on the pseudo-target "nightly".
	jobResults := saveResults(t, &report.Results{Format: report.Format, Results: []report.Result{
		{Check: "part/shard-1", Target: "nightly", Outcome: report.Pass, Message: "the end of its log"},
		{Check: "part/mutants", Target: "nightly", Outcome: report.Error, Message: "mutants is missing"},
	}})

	// The first case is a nightly run in which no check ran.
	for _, folders := range [][]string{{jobResults}, {saveResults(t, fakeResults(t, allPass)), jobResults}} {
		b.setDisplay("light", 1500, 950)
		b.load("file://" + renderReport(t, report.CouldNotTest, "html", folders...))
		g.Expect(b.text("#notices")).To(ContainSubstring("mutants is missing"))
		b.eval(`[...document.querySelectorAll("tr.check")].find(row => row.cells[0].innerText === "part/shard-1")
			.querySelector("[data-cell]").click()`)
		g.Expect(b.text("#details")).To(ContainSubstring("the end of its log"))
		g.Expect(b.events["Runtime.exceptionThrown"]).To(BeEmpty())
	}

	b.screenshot("parts")
}
