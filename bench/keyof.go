package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/seawall/seawall"
)

// derivedKeys times KeyOf beside what services write by hand: a SHA-256 of the parts' JSON.
func derivedKeys(*rig) {
	type filter struct {
		Category, Text string
		MinPrice       *int
		IDs            []int
		Options        map[string]string
		Since          time.Time
	}
	small := filter{"lamps", "brass", new(20), []int{3, 7}, map[string]string{"colour": "red", "size": "L"}, time.Unix(1e9, 0).UTC()}
	fmt.Print("| Parts | KeyOf | Allocations | JSON and SHA-256 |\n|---|--:|--:|--:|\n")
	for _, c := range []struct {
		name  string
		parts []any
	}{
		{"A query and two arguments", []any{"SELECT * FROM products WHERE category = $1 AND price < $2", "lamps", 200}},
		{"A filter with six fields", []any{small}},
		{"A filter with 5,000 ids", []any{filter{IDs: firstIDs(5000)}}},
		{"100 KB of text", []any{strings.Repeat("brass lamp", 10_000)}},
	} {
		timed := func(do func() error) sample {
			return run(contender{do: func(context.Context, int) error { return do() }}, traffic{1, uniform(1), fast}, *slice, func() time.Duration { return 0 })
		}
		ours := timed(func() error {
			_, err := seawall.KeyOf(c.parts...)
			return err
		})
		byHand := timed(func() error {
			text, err := json.Marshal(c.parts)
			sum := sha256.Sum256(text)
			runtime.KeepAlive(hex.EncodeToString(sum[:]))
			return err
		})
		each := func(s sample) string { return short(time.Duration(1e9 / s.perSecond)) }
		fmt.Printf("| %s | %s | %.0f | %s |\n", c.name, each(ours), ours.allocs, each(byHand))
	}
}
