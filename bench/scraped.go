package main

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/seawall/seawall"
	"github.com/seawall/seawall/internal/clock"
	"github.com/seawall/seawall/seawallprom"
)

// scraped returns a cache whose metrics are gathered far more often than usual.
func scraped(f field[Product]) *seawall.Cache[int, Product] {
	store, registry := f.store(), prometheus.NewRegistry()
	registry.MustRegister(seawallprom.NewCollector(store))
	ctx, cancel := context.WithCancel(context.Background())
	f.Cleanup(cancel)
	go func() {
		for clock.Sleep(ctx, 100*time.Millisecond) {
			must(registry.Gather())
		}
	}()
	return must(seawall.New(store, configOf(f, "scraped", itself, shareValues)))
}
