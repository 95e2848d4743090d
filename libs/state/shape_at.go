package state

// At returns its ith workload in base order, in logarithmic time.
func (sh *Shape) At(i int) *Workload {
	w, _ := sh.workloads.GetAt(i)
	return w
}
