package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"
	"time"
)

// outcome is the samples of one work. Its first row is Seawall's.
type outcome struct {
	name   string
	target float64
	rows   []row
}

type row struct {
	name    string
	role    role
	samples []sample
}

func (r row) rate() float64 { return medianOf(r.samples, perSecond) }

// costs returns the cells for p99, allocations and Redis CPU.
func (r row) costs() string {
	return fmt.Sprintf("%s | %.1f | %s",
		short(medianOf(r.samples, func(s sample) time.Duration { return s.p99 })),
		medianOf(r.samples, func(s sample) float64 { return s.allocs }),
		short(medianOf(r.samples, func(s sample) time.Duration { return s.redisCPU })))
}

// lead returns Seawall's rate over a row's: the median, least and greatest of the rounds.
func (o outcome) lead(over row) (median, least, greatest float64) {
	ratios := column(o.rows[0].samples, perSecond)
	for i, s := range over.samples {
		ratios[i] /= s.perSecond
	}
	return quantile(ratios, 0.5), slices.Min(ratios), slices.Max(ratios)
}

func (o outcome) bestRival() (best row, found bool) {
	for _, r := range o.rows {
		if r.role == rival && (!found || r.rate() > best.rate()) {
			best, found = r, true
		}
	}
	return best, found
}

func (o outcome) print() {
	fmt.Printf("\n### %s\n\n| | A second (range) | p99 | Allocations | Redis CPU | Seawall's lead |\n|---|--:|--:|--:|--:|--:|\n", o.name)
	for _, r := range o.rows {
		rates := column(r.samples, perSecond)
		lead, _, _ := o.lead(r)
		fmt.Printf("| %s | %s (%s to %s) | %s | %.2fx |\n", r.name, count(r.rate()), count(slices.Min(rates)), count(slices.Max(rates)), r.costs(), lead)
	}
}

func printSummary(outcomes []outcome) {
	fmt.Print("\n### Summary\n\n| Work | Seawall, a second | p99 | Allocations | Redis CPU | Best rival | Its rate | Ratio (range) | Target |\n|---|--:|--:|--:|--:|---|--:|--:|--:|\n")
	for _, o := range outcomes {
		best, found := o.bestRival()
		if !found {
			continue
		}
		target := ""
		if o.target > 0 {
			target = fmt.Sprintf("%gx", o.target)
		}
		median, least, greatest := o.lead(best)
		fmt.Printf("| %s | %s | %s | %s | %s | **%sx** (%s to %s) | %s |\n", o.name, count(o.rows[0].rate()), o.rows[0].costs(),
			best.name, count(best.rate()), ratio(median), ratio(least), ratio(greatest), target)
	}
}

func ratio(r float64) string { return digits(r, 2) }

// digits rounds to so many significant digits, with no exponent.
func digits(n float64, significant int) string {
	return strconv.FormatFloat(must(strconv.ParseFloat(strconv.FormatFloat(n, 'g', significant, 64), 64)), 'f', -1, 64)
}

func count(n float64) string {
	switch {
	case n >= 1e6:
		return digits(n/1e6, 3) + " M"
	case n >= 1e3:
		return digits(n/1e3, 3) + " k"
	}
	return digits(n, 3)
}

func short(d time.Duration) string {
	switch {
	case d >= time.Second:
		return digits(d.Seconds(), 2) + " s"
	case d >= time.Millisecond:
		return digits(float64(d)/1e6, 2) + " ms"
	case d >= time.Microsecond:
		return digits(float64(d)/1e3, 2) + " µs"
	}
	return digits(float64(d), 2) + " ns"
}

// drawChart draws the lead over the best rival in each work that has a target, on
// a logarithmic scale.
func drawChart(outcomes []outcome) []byte {
	const width, top, rowHeight, parity, perDoubling = 780, 56, 32, 360.0, 80.0
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return o.target == 0 })
	bottom := top + rowHeight*len(outcomes)
	x := func(ratio float64) float64 { return parity + perDoubling*math.Log2(ratio) }

	var svg bytes.Buffer
	draw := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2933">`, width, bottom+30)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="16" y="28" font-size="15" font-weight="bold">Seawall's rate over the best rival's (a black mark is the target)</text>`)
	for _, tick := range []float64{0.5, 1, 2, 4, 8, 16} {
		draw(`<path d="M%.0f %dV%d" stroke="#d9dee4"/><text x="%.0f" y="%d" text-anchor="middle">%gx</text>`, x(tick), top-8, bottom, x(tick), bottom+18, tick)
	}
	for i, o := range outcomes {
		best, _ := o.bestRival()
		lead, _, _ := o.lead(best)
		y := top + rowHeight*i
		draw(`<text x="16" y="%d">%s</text>`, y+15, html.EscapeString(o.name))
		draw(`<rect x="%.0f" y="%d" width="%.0f" height="20" fill="#2680c2"/>`, min(x(lead), parity), y, math.Abs(x(lead)-parity))
		draw(`<path d="M%.0f %dv26" stroke="#000" stroke-width="2"/>`, x(o.target), y-3)
		draw(`<text x="%.0f" y="%d" font-weight="bold">%sx</text>`, max(x(lead), x(o.target), parity)+8, y+15, ratio(lead))
	}
	draw(`</svg>`)
	return svg.Bytes()
}
