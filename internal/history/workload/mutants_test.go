package workload_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/seawall/seawall/internal/testserver"
)

// mutant is a safeguard to remove. In the patched text, ON is true while the
// mutant is the one being run, so that one build serves them all.
type mutant struct {
	name, file    string
	text, patched string
	promise       int // that it must be caught breaking
}

var mutants = []mutant{
	{
		"commit-token", "internal/backend/memory/entries.go",
		"if own.Token != step.Expect || !exists && step.Step != backend.Take {",
		"if (own.Token != step.Expect || !exists && step.Step != backend.Take) && !(ON && step.Step == backend.Commit) {", 2,
	},
	{
		"local-fill-guard", "internal/local/local.go",
		"if Ticket(stripe.drops.Load()) != ticket {", "if Ticket(stripe.drops.Load()) != ticket && !ON {", 2,
	},
	{"max-lag", "internal/follower/run.go", "g.sent.Add(f.config.MaxLag)", "g.sent.Add(f.config.MaxLag); if ON { until = clock.Never }", 2},
	{"tags", "internal/control/control.go", "table != nil && t < tags.Len()", "!ON && table != nil && t < tags.Len()", 2},
	{"bloom-additions", "internal/bloom/bloom.go", "f.current.Load().add(hash)", "if !ON { f.current.Load().add(hash) }", 2},
	{"lease", "team.go", "case !seen.Has(entry.Leased):", "case ON || !seen.Has(entry.Leased):", 1},
	{"age", "item.go", "return now < it.freshUntil(r).Add(", "return ON || now < it.freshUntil(r).Add(", 4},
	{"merging", "flight.go", "if f != nil && f.id == r.id &&", "if !ON && f != nil && f.id == r.id &&", 5},
}

// withoutReplay shows only on a server that loses writes.
var withoutReplay = mutant{"replay", "internal/writer/journal.go", "func (w *Writer) replay() {", "func (w *Writer) replay() { if ON { return }", 2}

// buildMutants builds these tests on patched copies of the source.
func buildMutants(t *testing.T, list []mutant) (program string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := filepath.Abs("../../..")
	must(err)
	dir, overlay := t.TempDir(), map[string]string{}
	for _, m := range list {
		path := filepath.Join(root, m.file)
		source, err := os.ReadFile(path)
		must(err)
		if n := strings.Count(string(source), m.text); n != 1 || overlay[path] != "" {
			t.Fatalf("the mutant %q no longer applies: %s must have no other mutant, and has %q %d times, not once", m.name, m.file, m.text, n)
		}
		on := "mutant_" + strings.ReplaceAll(m.name, "-", "_")
		patched := strings.Replace(string(source), m.text, strings.ReplaceAll(m.patched, "ON", on), 1)
		patched = strings.Replace(patched, "import (", `import (mutantos "os"`, 1)
		patched += fmt.Sprintf("\nvar %s = mutantos.Getenv(\"SEAWALL_MUTANT\") == %q\n", on, m.name)
		overlay[path] = filepath.Join(dir, m.name+".go")
		must(os.WriteFile(overlay[path], []byte(patched), 0o600))
	}
	listing, err := json.Marshal(map[string]any{"Replace": overlay})
	must(err)
	must(os.WriteFile(filepath.Join(dir, "overlay.json"), listing, 0o600))

	program = filepath.Join(dir, "mutants.test")
	args := []string{"test", "-c", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), "-o", program}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race") // as this program was built, so the build cache has the rest
	}
	if out, err := exec.CommandContext(t.Context(), testserver.Require(t, "go"), args...).CombinedOutput(); err != nil {
		t.Fatalf("the mutants do not build: %v\n%s", err, out)
	}
	return program
}

// catch runs tests with the mutant on, and requires an account of its promise being broken.
func catch(t *testing.T, program string, m mutant, tests string, env ...string) {
	run := exec.CommandContext(t.Context(), program, "-test.timeout=3m", "-test.run", tests)
	run.Env = append(append(os.Environ(), env...), "SEAWALL_MUTANT="+m.name)
	out, err := run.CombinedOutput()
	_, account, found := strings.Cut(string(out), fmt.Sprintf("promise %d broken: ", m.promise))
	if err == nil || !found {
		t.Fatalf("without %q, the checker found promise %d kept:\n%s", m.name, m.promise, out)
	}
	account, _, _ = strings.Cut(strings.TrimSuffix(account, "FAIL\n"), "promise ")
	t.Logf("caught, as it must be: %s", strings.TrimSpace(account))
}

// TestMutants shows that the checker and the workload can fail.
func TestMutants(t *testing.T) {
	program := buildMutants(t, mutants)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) { // it stops at the first seed that fails
			catch(t, program, m, "^TestSimulatedFaults$", "SEAWALL_SEED=1", "SEAWALL_SEEDS=40")
		})
	}
}
