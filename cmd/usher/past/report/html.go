package report

import (
	"embed"
	"html/template"
	"io"

	"usher.dev/usher/libs/whatif"
)

//go:embed page.html page.css
var files embed.FS

// WriteHTML writes a page that has no script, and refers to nothing outside itself.
func (r *Report) WriteHTML(out io.Writer) error {
	page, err := template.ParseFS(files, "page.html", "page.css")
	if err != nil {
		return err
	}
	policies := make([]mark, len(r.Results))
	for i := range policies {
		policies[i] = r.mark(i, 0, "")
	}
	return page.Execute(out, struct {
		Source, Extent                        string
		Demand                                whatif.Summary
		Policies                              []mark
		Notes                                 []string
		Overall, ByClass, ByTenant, Estimates table
		Bars                                  []bars
		Dots                                  dots
		History                               history
	}{
		r.Source, r.extent(), r.Demand, policies, r.notes(),
		r.overall(), r.byClass(), r.byTenant(len(r.Demand.Tenants)), r.estimates(), r.bars(), r.dots(), r.history(),
	})
}
