package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/abilab-dev/abilab/harness/report"
	"github.com/abilab-dev/abilab/suites"
)

// writeReport merges the results of the parts (the jobs of the nightly run), compares them with the previous night's,
// and returns the exit status.
func writeReport(parts []string, abilabVersion string) (report.Status, error) {
	var results []report.Result
	var partsWithResults []string
	table := [][]string{{"part", "outcome", "seconds"}}
	for _, part := range parts {
		result, includeResults := partResult(part, abilabVersion)
		results = append(results, result)
		table = append(table, []string{result.Check, string(result.Outcome), fmt.Sprint(result.Seconds)})
		if includeResults {
			partsWithResults = append(partsWithResults, part)
		}
	}

	merged := report.Report{Title: "abilab nightly, " + time.Now().UTC().Format(time.DateOnly), Chart: suites.Headroom}
	baseline, err := report.ReadMerged(previousDir + "baseline.json")
	if errors.Is(err, fs.ErrNotExist) {
		fmt.Println("there is no earlier night in", previousDir, "to compare with")
		merged.Title += ", with no earlier night to compare with"
	} else if err != nil {
		results = append(results, errorResult("baseline", err.Error()))
	}

	text, err := json.Marshal(report.Results{Format: report.Format, Results: results})
	if err := errors.Join(err, os.MkdirAll(tonightDir, 0o755), save("parts.json", text)); err != nil {
		return 0, err
	}

	if merged.Results, err = mergeParts(partsWithResults); err != nil {
		summary := "# abilab nightly: COULD NOT TEST\n\n    " + report.Printable(err.Error()) + "\n"
		return 0, errors.Join(err, save("summary.md", []byte(summary)))
	}

	if baseline != nil {
		merged.Changes = new(report.Compare(baseline, merged.Results))
	}
	if err := saveBaseline(baseline, merged.Results); err != nil {
		return 0, err
	}
	return merged.Status(), saveFormats(merged, report.Table(table))
}

// mergeParts merges the parts' check results with parts.json, which says how each part ended.
func mergeParts(parts []string) (_ *report.Results, err error) {
	runs := make([]*report.Results, len(parts)+1)
	for i, part := range parts {
		if runs[i], err = readPart(part); err != nil {
			return nil, err
		}
	}

	if runs[len(parts)], err = report.Read(tonightDir + "parts.json"); err != nil {
		return nil, err
	}
	return report.Merge(runs...)
}

// saveFormats writes and prints the report. results.json comes last, because it marks the nightly run as finished.
func saveFormats(merged report.Report, partTable string) (err error) {
	rendered := map[string][]byte{}
	for _, renderer := range report.Renderers {
		if rendered[renderer.Name], err = renderer.Render(merged); err != nil {
			return err
		}
	}

	text := partTable + "\n" + string(rendered["text"])
	err = errors.Join(
		save("report.txt", []byte(text)),
		save("summary.md", fmt.Appendf(rendered["markdown"], "\n## Parts\n\n```text\n%s```\n", partTable)),
		save("report.html", rendered["html"]),
		save("results.ktap", rendered["ktap"]),
	)
	if err != nil {
		return err
	}

	fmt.Printf("%sthe report is %sreport.html\n", text, tonightDir)
	return report.Folder(tonightDir).WriteReport(merged)
}

func save(name string, content []byte) error { return os.WriteFile(tonightDir+name, content, 0o644) }
