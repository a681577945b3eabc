// Package demo puts plain cache-aside and Seawall through the same failures, and
// prints what it measured. It is a harness: the code to learn from is in package catalog.
//
// It uses tables and Redis keys with a random name, and removes them at the end.
// Outages are simulated inside the process.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/seawall/seawall/examples/shop/catalog"
	"github.com/seawall/seawall/examples/shop/measure"
	"github.com/seawall/seawall/examples/shop/scratch"
)

const (
	// Instances is the size of a fleet on Redis. The memory store has one.
	Instances = 4
	// defaultTimeout is Seawall's default RedisTimeout, which both sides get.
	defaultTimeout = 250 * time.Millisecond
	// smallShop is how many products the scenarios without a filter need.
	smallShop = 2000
)

// Options say where to run what.
type Options struct {
	DB    string   // a PostgreSQL URL; default SQLite
	Redis string   // a Redis URL; default the memory store
	Only  []string // names from Scenarios; default all
	// Progress is told what is being done, and "" before the table is written to.
	Progress func(doing string)
}

// Row is what one side did in one storm.
type Row struct {
	Side string
	measure.Result
	Queries, Peak int
	Misses        int           // reads that asked for a load, or joined one
	Spread        time.Duration // of the new expiries, in the avalanche
	Note          string
}

type demo struct {
	Options
	sizes   sizes
	timeout time.Duration // for Redis, outside its outage

	name   string // of tables and keys
	db     *catalog.DB
	redis  *redis.Options // nil on the memory store
	seeded int
}

// Run runs the scenarios, and writes each one's rows to out as it ends.
func Run(ctx context.Context, options Options, out io.Writer) error {
	d := &demo{Options: options, sizes: fullSize, timeout: defaultTimeout}
	_, err := d.run(ctx, out)
	return err
}

func (d *demo) run(ctx context.Context, out io.Writer) (results map[string][]Row, err error) {
	for _, name := range d.Only {
		if !slices.Contains(Scenarios(), name) {
			return nil, fmt.Errorf("no scenario is called %q; there are %s", name, strings.Join(Scenarios(), ", "))
		}
	}
	d.name = scratch.Name()
	defer d.progress("")
	if d.Redis != "" {
		if d.redis, err = scratch.ParseRedisURL(d.Redis); err != nil {
			return nil, err
		}
		options := *d.redis
		client := redis.NewClient(&options)
		defer client.Close()
		if err := client.Ping(ctx).Err(); err != nil {
			return nil, fmt.Errorf("reaching Redis at %s: %w", options.Addr, err)
		}
		defer func() { err = errors.Join(err, scratch.RemoveKeys(client, d.name)) }()
	}
	if d.db, err = catalog.Open(ctx, d.DB, d.name); err != nil {
		return nil, err
	}
	defer func() {
		d.progress("cleaning up")
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		err = errors.Join(err, d.db.DropTables(ctx), d.db.Close())
	}()

	d.writeIntroduction(out)
	results = map[string][]Row{}
	for _, s := range d.sizes.scenarios() {
		if len(d.Only) > 0 && !slices.Contains(d.Only, s.name) {
			continue
		}
		if results[s.name], err = d.compare(ctx, s); err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, cmp.Or(ctx.Err(), err))
		}
		d.progress("")
		writeRows(out, s, results[s.name])
	}
	fmt.Fprint(out, legend)
	return results, nil
}

// compare runs a scenario for both sides.
func (d *demo) compare(ctx context.Context, s scenario) ([]Row, error) {
	products := smallShop
	if s.filtered {
		products = d.sizes.products
	}
	if products > d.seeded {
		d.progress(fmt.Sprintf("%s: creating %s products", s.name, count(products)))
		if err := d.db.Seed(ctx, int64(d.seeded+1), int64(products)); err != nil {
			return nil, err
		}
		d.seeded = products
	}

	var rows [2][]Row
	group, ctx := errgroup.WithContext(ctx)
	if s.paced {
		d.progress(fmt.Sprintf("%s: both sides, for %v", s.name, d.sizes.outage))
	} else {
		group.SetLimit(1) // each has the processors to itself
	}
	for i, side := range []string{Plain, Seawall} {
		group.Go(func() error {
			if !s.paced {
				d.progress(s.name + ": " + side)
			}
			f, err := d.newFleet(s, side)
			if err == nil {
				rows[i], err = s.run(ctx, f)
			}
			return errors.Join(err, f.close())
		})
	}
	err := group.Wait()
	return slices.Concat(rows[:]...), err
}

func (d *demo) progress(doing string) {
	if d.Progress != nil {
		d.Progress(doing)
	}
}
