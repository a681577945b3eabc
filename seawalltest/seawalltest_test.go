package seawalltest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/seawalltest"
)

func join(t *testing.T, fleet *seawalltest.Fleet) (*seawalltest.Instance, *seawall.Cache[int, int]) {
	t.Helper()
	instance := fleet.NewInstance(seawall.StoreConfig{})
	cache, err := seawall.New(instance.Store, seawall.Config[int, int]{
		Name: "double", Policy: seawall.Policy{TTL: time.Hour}, Local: seawall.LocalConfig{Disabled: true},
		Load: func(_ context.Context, key int) (int, error) { return 2 * key, nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	return instance, cache
}

func readsFrom(t *testing.T, cache *seawall.Cache[int, int], source seawall.Source) {
	t.Helper()
	got, err := cache.Fetch(t.Context(), 21, seawall.FetchOptions{})
	if err != nil || got.Value != 42 || got.Source != source {
		t.Fatalf("Fetch = %+v, %v; want 42 from %s", got, err, source)
	}
}

func TestCutOffAffectsOneInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet := seawalltest.NewFleet(t)
		instance, a := join(t, fleet)
		_, b := join(t, fleet)
		readsFrom(t, a, seawall.SourceOrigin)
		instance.CutOff()
		readsFrom(t, a, seawall.SourceOrigin)
		readsFrom(t, b, seawall.SourceRedis)
		if err := a.Invalidate(t.Context(), 1); !errors.Is(err, seawalltest.ErrCutOff) {
			t.Errorf("Invalidate = %v, want ErrCutOff", err)
		}
		instance.Restore()
		readsFrom(t, a, seawall.SourceRedis)
	})
}

func TestFailAffectsAllAndFlushForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet, errDown := seawalltest.NewFleet(t), errors.New("down")
		_, a := join(t, fleet)
		readsFrom(t, a, seawall.SourceOrigin)
		fleet.Fail(errDown)
		_, b := join(t, fleet)
		for _, cache := range []*seawall.Cache[int, int]{a, b} {
			readsFrom(t, cache, seawall.SourceOrigin)
			if err := cache.Invalidate(t.Context(), 1); !errors.Is(err, errDown) {
				t.Errorf("Invalidate = %v, want the fleet's failure", err)
			}
		}
		fleet.Fail(nil)
		time.Sleep(2 * time.Second)
		readsFrom(t, b, seawall.SourceRedis)
		fleet.Flush()
		readsFrom(t, b, seawall.SourceOrigin)
	})
}

func TestFleetsAreSeparateAndCloseWithTheTest(t *testing.T) {
	var cache *seawall.Cache[int, int]
	for range 2 {
		t.Run("fleet", func(t *testing.T) {
			_, cache = join(t, seawalltest.NewFleet(t))
			readsFrom(t, cache, seawall.SourceOrigin)
		})
	}
	if _, err := cache.Get(t.Context(), 21); !errors.Is(err, seawall.ErrClosed) {
		t.Errorf("Get after the test = %v, want ErrClosed", err)
	}
}
