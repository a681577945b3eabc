package seawalltest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/seawalltest"
)

func Example() {
	t := &exampleT{} // in a test, its *testing.T
	defer t.end()

	ctx, fleet := context.Background(), seawalltest.NewFleet(t)
	join := func() (*seawalltest.Instance, *seawall.Cache[string, int]) {
		instance := fleet.NewInstance(seawall.StoreConfig{Logger: slog.New(slog.DiscardHandler)})
		prices, err := seawall.New(instance.Store, seawall.Config[string, int]{
			Name:   "price",
			Policy: seawall.Policy{TTL: time.Hour},
			Load: func(_ context.Context, product string) (int, error) {
				fmt.Println("query", product)
				return 450, nil
			},
		})
		if err != nil {
			log.Panic(err)
		}
		return instance, prices
	}
	first, a := join()
	_, b := join()
	fmt.Println(a.Get(ctx, "tea"))
	fmt.Println(b.Get(ctx, "tea"))

	first.CutOff()
	fmt.Println("pending:", errors.Is(a.Invalidate(ctx, "tea"), seawall.ErrInvalidationPending))
	// Output:
	// query tea
	// 450 <nil>
	// 450 <nil>
	// pending: true
}

// exampleT is as much of a test as the example needs.
type exampleT struct {
	testing.T
	cleanups []func()
}

func (t *exampleT) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *exampleT) end() {
	for _, f := range slices.Backward(t.cleanups) {
		f()
	}
}
