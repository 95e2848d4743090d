package conversion

import "fmt"

// maxDomains bounds the work of expanding slices, since a few bytes can claim billions of domains.
// So many would not fit in an object of v1beta1.
const maxDomains = 100_000

// domainsToSlices writes a list of domains as one slice, which has a column for each level and one for the counts.
func domainsToSlices(assignment object) {
	domains := assignment.list("domains")
	delete(assignment, "domains")
	if domains == nil {
		return
	}
	assignment["slices"] = []any{}
	if len(domains) == 0 {
		return
	}
	columns, counts := make([]any, len(assignment.list("levels"))), make([]any, len(domains))
	for level := range columns {
		roots := make([]any, len(domains))
		for i, domain := range domains {
			roots[i] = at(asObject(domain).list("values"), level, "")
		}
		columns[level] = map[string]any{"individual": map[string]any{"roots": roots}}
	}
	for i, domain := range domains {
		counts[i] = asObject(domain)["count"]
	}
	assignment["slices"] = []any{map[string]any{
		"domainCount": int64(len(domains)), "valuesPerLevel": columns, "podCounts": map[string]any{"individual": counts},
	}}
}

// slicesToDomains expands slices, in which a column is either one value for all domains or a value for each.
func slicesToDomains(assignment object) error {
	slices := assignment.list("slices")
	delete(assignment, "slices")
	if slices == nil {
		return nil
	}
	domains := []any{}
	for _, entry := range slices {
		slice := asObject(entry)
		size, _ := slice["domainCount"].(int64)
		if size > int64(maxDomains-len(domains)) {
			return fmt.Errorf("a topologyAssignment has more than %d domains; read it as v1beta2", maxDomains)
		}
		counts := slice.child("podCounts")
		for i := range int(size) {
			var values []any
			for _, column := range slice.list("valuesPerLevel") {
				values = append(values, valueIn(asObject(column), i))
			}
			domains = append(domains, map[string]any{"values": values, "count": at(counts.list("individual"), i, counts["universal"])})
		}
	}
	assignment["domains"] = domains
	return nil
}

func valueIn(column object, domain int) string {
	each := column.child("individual")
	if each == nil {
		return column.text("universal")
	}
	root, _ := at(each.list("roots"), domain, "").(string)
	return each.text("prefix") + root + each.text("suffix")
}

func at(list []any, i int, otherwise any) any {
	if i < len(list) {
		return list[i]
	}
	return otherwise
}
