// Command bench times Seawall beside its rivals on a real Redis, which it starts
// on loopback, and prints Markdown. docs/performance.md gives the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

var (
	only    = flag.String("only", "", "run only the floods, works and studies whose names match this `regexp`")
	rounds  = flag.Int("rounds", 7, "how many timed slices each contender gets")
	slice   = flag.Duration("slice", 250*time.Millisecond, "the length of a slice")
	chart   = flag.String("chart", "", "write a chart of the works with a target to this SVG `file`")
	profile = flag.String("cpuprofile", "", "time Seawall alone, and write a profile of the last flood, work or study to this `file`")

	alone      = flag.Bool("alone", false, "run Seawall alone, without the rivals")
	floodChart = flag.String("flood-chart", "", "write a chart of the two main floods to this SVG `file`")
)

func main() {
	log.SetFlags(0)
	logging.Disable() // go-redis would print each failed dial to a killed server
	flag.Parse()
	chosen, err := regexp.Compile(*only)
	check(err)
	if *rounds < 1 || *slice <= 0 {
		log.Fatal("-rounds and -slice must be positive")
	}
	fmt.Printf("%s, %s/%s, %d cores; %d rounds of %v.\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), *rounds, *slice)
	reportFloods(chosen)
	var outcomes []outcome
	for _, w := range works() {
		if chosen.MatchString(w.name) {
			o := compare(w)
			o.print()
			outcomes = append(outcomes, o)
		}
	}
	if len(outcomes) > 0 {
		printSummary(outcomes)
	}
	if *chart != "" && len(outcomes) > 0 {
		check(os.WriteFile(*chart, drawChart(outcomes), 0o644))
	}
	for _, s := range studies {
		if chosen.MatchString(s.name) {
			fmt.Printf("\n### %s\n\n", s.name)
			r := newRig(standalone)
			stop := startProfile()
			s.run(r)
			stop()
			r.close()
		}
	}
}

func reportFloods(chosen *regexp.Regexp) {
	rivals := floodRivals
	if *alone || *profile != "" {
		rivals = nil
	}
	outcomes := runFloods(chosen, rivals)
	if len(outcomes) > 0 {
		printFloodSummary(outcomes)
	}
	if *floodChart == "" {
		return
	}
	if svg := drawFloodChart(outcomes); svg != nil {
		check(os.WriteFile(*floodChart, svg, 0o644))
	} else {
		log.Printf("%s is not written: it needs both main floods, with the rivals", *floodChart)
	}
}

// startProfile starts the profile that -cpuprofile asks for, if any.
func startProfile() (stop func()) {
	if *profile == "" {
		return func() {}
	}
	file := must(os.Create(*profile))
	check(pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		check(file.Close())
	}
}

// compare gives each contender a slice in every round, in a turning order, so that
// noise on the machine falls on all alike.
func compare(w work) outcome {
	r := newRig(w.topology)
	defer r.close()
	contenders, redisCPU := w.setUp(r), r.meter()
	if *alone || *profile != "" {
		contenders = contenders[:1]
	}
	for _, c := range contenders {
		prime(c, w.keys)
		run(c, w.traffic, *slice, redisCPU)
	}
	defer startProfile()()
	samples := make([][]sample, len(contenders))
	for round := range *rounds {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			samples[i] = append(samples[i], run(contenders[i], w.traffic, *slice, redisCPU))
		}
	}
	o := outcome{name: w.name, target: w.target}
	for i, c := range contenders {
		o.rows = append(o.rows, row{c.name, c.role, samples[i]})
	}
	return o
}

// prime reads every key once.
func prime(c contender, keys int) {
	const callers = 16
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for id := keys - 1 - caller; id >= 0; id -= callers {
				check(c.do(context.Background(), id))
			}
		})
	}
	group.Wait()
	if c.settle != nil {
		c.settle()
	}
}
