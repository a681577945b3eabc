package seawall_test

import (
	"errors"
	"fmt"
	"go/doc"
	"go/parser"
	"go/token"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/seawall/seawall"
)

func TestRootPackageStaysLight(t *testing.T) {
	t.Parallel()
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	must(t, err)
	equal(t, "go-redis is listed", strings.Contains(string(out), "go-redis"), true)
	for path := range strings.FieldsSeq(string(out)) {
		for _, heavy := range []string{"prometheus", "opentelemetry", "protobuf", "sql", "pgx", "lib/pq", "gorm", "testserver"} {
			if strings.Contains(path, heavy) {
				t.Errorf("the root package imports %s", path)
			}
		}
	}
}

func TestEveryExampleChecksItsOutput(t *testing.T) {
	found := 0
	for _, pattern := range []string{"*_test.go", "*/*_test.go", "*/*/*_test.go"} {
		paths, err := filepath.Glob(pattern)
		must(t, err)
		for _, path := range paths {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
			must(t, err)
			for _, example := range doc.Examples(file) {
				if found++; example.Output == "" {
					t.Errorf("Example%s in %s has no output", example.Name, path)
				}
			}
		}
	}
	between(t, "examples", found, 8, 1000)
}

// workload makes seeded reads and writes on two instances, and checks each answer
// against the origin. The instance changes only once MaxLag has passed.
func workload(t *testing.T, f *fleet, o *origin, c config) {
	random := rand.New(rand.NewPCG(5, 0))
	own, other := f.pair(c)
	steps := 1500
	if underRace {
		steps = 300
	}
	for step := range steps {
		key := random.IntN(40)
		switch n := random.IntN(100); {
		case n < 10:
			o.set(key, strconv.Itoa(step))
			must(t, own.Invalidate(ctx, key))
		case n < 15:
			o.remove(key)
			must(t, own.Invalidate(ctx, key))
		case n < 18 && o.rows[key] != "":
			o.set(key, strconv.Itoa(step))
			must(t, own.InvalidateTags(ctx, c.Tags(key, "")...))
		case n == 18:
			o.set(key, strconv.Itoa(step))
			must(t, own.Clear(ctx))
		case n == 19:
			must(t, own.Refresh(ctx, key))
		case n < 23 && f.memory != nil:
			pass(maxLag)
			own, other = other, own
		case n < 40:
			keys := random.Perm(40)[:8]
			got, err := own.GetMany(ctx, keys)
			must(t, err)
			for _, key := range keys {
				equal(t, fmt.Sprintf("step %d: key %d in a batch", step, key), got[key], o.rows[key])
			}
		default:
			got, err := own.Get(ctx, key)
			if !errors.Is(err, seawall.ErrNotFound) {
				must(t, err)
			}
			equal(t, fmt.Sprintf("step %d: key %d", step, key), got, o.rows[key])
		}
	}
}

func TestConfigurationsGiveTheSameAnswers(t *testing.T) {
	for bits := range 8 {
		local, filter, stale := bits&1 != 0, bits&2 != 0, bits&4 != 0
		t.Run(fmt.Sprintf("local=%t,filter=%t,stale=%t", local, filter, stale), func(t *testing.T) {
			onBoth(t, func(t *testing.T, f *fleet) {
				o := newOrigin(15)
				c := o.config(policy{TTL: 5 * time.Second}, byParity, o.batched)
				c.Local = seawall.LocalConfig{Disabled: !local, MaxEntries: 20}
				if filter {
					o.filtered(&c)
				}
				if stale {
					c.Policy.StaleWhileRevalidate = seawall.Forever
				}
				workload(t, f, o, c)
			})
		})
	}
}
