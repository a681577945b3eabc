// Package policy validates and defaults a cache's policy, and reads and writes
// single fields of it as text, for the fleet's overrides.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// Off turns a setting off.
	Off = -1
	// Forever is a stale window with no end.
	Forever time.Duration = math.MaxInt64

	// LongestLease tells a lease from garbage that would block a key for ever.
	LongestLease = time.Hour

	// longest keeps sums of settings far from overflow.
	longest = 10 * 365 * 24 * time.Hour
	// shortestLease leaves time for a renewal.
	shortestLease = 10 * time.Millisecond
)

// Policy has the fields of seawall.Policy, which documents them.
type Policy struct {
	TTL                  time.Duration
	Jitter               float64
	StaleWhileRevalidate time.Duration
	StaleIfError         time.Duration
	EarlyRefresh         float64
	NotFoundTTL          time.Duration
	LeaseTTL             time.Duration
	LoadTimeout          time.Duration
	WaitTimeout          time.Duration
	MaxConcurrentLoads   int
	MaxLoadsPerSecond    float64
	ReplicaLag           time.Duration
}

// Validate returns an error that names each bad field.
func (p Policy) Validate() error {
	var errs []error
	if p.TTL == 0 {
		errs = append(errs, errors.New("Policy.TTL is required"))
	} else if p.TTL > 0 && p.NotFoundTTL > p.TTL {
		errs = append(errs, fmt.Errorf("Policy.NotFoundTTL is %v, which is more than TTL (%v)", p.NotFoundTTL, p.TTL))
	}
	return errors.Join(append(errs, p.validateFields())...)
}

// validateFields checks each field that is set, on its own.
func (p Policy) validateFields() error {
	var errs []error
	duration := func(name string, d, least time.Duration, special ...time.Duration) {
		for _, allowed := range append(special, 0) {
			if d == allowed {
				return
			}
		}
		if d < least || d > longest {
			errs = append(errs, fmt.Errorf("Policy.%s is %s, and must be between %v and ten years", name, durationText(d), least))
		}
	}
	number := func(name string, n, below float64) {
		if n != Off && (n < 0 || n >= below || math.IsNaN(n)) {
			errs = append(errs, fmt.Errorf("Policy.%s is %v, and must be Off, or at least 0 and below %v", name, n, below))
		}
	}
	duration("TTL", p.TTL, time.Millisecond)
	number("Jitter", p.Jitter, 1)
	duration("StaleWhileRevalidate", p.StaleWhileRevalidate, time.Millisecond, Off, Forever)
	duration("StaleIfError", p.StaleIfError, time.Millisecond, Off, Forever)
	number("EarlyRefresh", p.EarlyRefresh, 100)
	duration("NotFoundTTL", p.NotFoundTTL, time.Millisecond, Off)
	duration("LeaseTTL", p.LeaseTTL, shortestLease)
	if p.LeaseTTL > LongestLease {
		errs = append(errs, fmt.Errorf("Policy.LeaseTTL is %v, and must be at most %v", p.LeaseTTL, LongestLease))
	}
	duration("LoadTimeout", p.LoadTimeout, time.Millisecond)
	duration("WaitTimeout", p.WaitTimeout, time.Millisecond, Off)
	number("MaxConcurrentLoads", float64(p.MaxConcurrentLoads), math.MaxInt32)
	number("MaxLoadsPerSecond", p.MaxLoadsPerSecond, math.MaxInt32)
	duration("ReplicaLag", p.ReplicaLag, time.Millisecond, Off)
	return errors.Join(errs...)
}

// WithDefaults fills in the zero fields, and leaves those that are Off.
func (p Policy) WithDefaults() Policy {
	p.Jitter = cmp.Or(p.Jitter, 0.1)
	p.EarlyRefresh = cmp.Or(p.EarlyRefresh, 1)
	p.NotFoundTTL = min(cmp.Or(p.NotFoundTTL, time.Minute), p.TTL)
	p.LeaseTTL = cmp.Or(p.LeaseTTL, 3*time.Second)
	p.LoadTimeout = cmp.Or(p.LoadTimeout, 10*time.Second)
	p.WaitTimeout = cmp.Or(p.WaitTimeout, p.LoadTimeout+p.LeaseTTL)
	p.MaxConcurrentLoads = cmp.Or(p.MaxConcurrentLoads, 32)
	return p
}

func durationText(d time.Duration) string {
	switch d {
	case Off:
		return "Off"
	case Forever:
		return "Forever"
	}
	return d.String()
}
