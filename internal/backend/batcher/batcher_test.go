package batcher

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/seawall/seawall/internal/spawn"
)

// manual returns a batcher of one worker, which hands each batch to the test and waits
// to be told what Send returns. synctest fails the test if a worker is left.
func manual(t *testing.T, size int) (*Batcher[int, int], chan *Batch[int, int], chan bool) {
	batches, resume := make(chan *Batch[int, int]), make(chan bool)
	return New(Config[int, int]{
		Limits: Limits{Workers: 1, Size: size}, Life: t.Context(), Group: spawn.NewGroup(),
		Send: func(batch *Batch[int, int]) bool {
			batches <- batch
			if !<-resume {
				return false
			}
			batch.Finish(batch.Requests, nil)
			return true
		},
	}), batches, resume
}

func TestWhatQueuesDuringABatchGoesInTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, batches, resume := manual(t, 3)
		futures := []Future[int, int]{b.Add(0)}
		for i, want := range [][]int{{0}, {1, 2, 3}, {4}} {
			batch := <-batches
			if i == 0 {
				futures = b.AddAll(append(futures, b.Add(1)), []int{2, 3, 4})
			}
			if !slices.Equal(batch.Requests, want) {
				t.Errorf("batch %d carries %v, want %v", i, batch.Requests, want)
			}
			resume <- true
		}
		for i, future := range futures {
			if reply, err := future.Wait(t.Context()); reply != i || err != nil {
				t.Errorf("request %d got %d, %v", i, reply, err)
			}
		}
	})
}

func TestOnlyUsefulWorkersSendAndTheRestShareABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		useful, batches, resume := 2, make(chan []int, 10), make(chan struct{})
		b := New(Config[int, int]{
			Limits: Limits{Workers: 3, Size: 4, ParallelSize: 1}, Life: t.Context(), Group: spawn.NewGroup(),
			Useful: func() int { return useful },
			Send: func(batch *Batch[int, int]) bool {
				batches <- batch.Requests
				<-resume
				batch.Finish(batch.Requests, nil)
				return true
			},
		})
		round := func(want ...[]int) {
			t.Helper()
			for request := range 5 {
				b.Add(request)
				synctest.Wait()
			}
			if wantUnderWay := len(want) - 1; len(batches) != wantUnderWay {
				t.Errorf("%d batches are under way, want %d", len(batches), wantUnderWay)
			}
			for _, requests := range want {
				if got := <-batches; !slices.Equal(got, requests) {
					t.Errorf("a batch carries %v, want %v", got, requests)
				}
				resume <- struct{}{}
			}
			synctest.Wait()
		}
		round([]int{0}, []int{1}, []int{2, 3, 4})
		useful = 100
		round([]int{0}, []int{1}, []int{2}, []int{3, 4})
		useful = 0
		round([]int{0}, []int{1, 2, 3, 4})
	})
}

func TestAStuckBatchHoldsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, batches, resume := manual(t, 1)
		first, second := b.Add(1), b.Add(2)
		stuck := <-batches
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := first.Wait(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a caller whose context ended got %v", err)
		}
		timeout := errors.New("timeout")
		stuck.Abandon(timeout)
		if _, err := first.Wait(t.Context()); !errors.Is(err, timeout) {
			t.Errorf("the abandoned request got %v", err)
		}
		synctest.Wait() // the replacement has the next batch, though the first worker is still stuck
		resume <- false
		<-batches
		resume <- true
		if reply, err := second.Wait(t.Context()); reply != 2 || err != nil {
			t.Errorf("the next request got %d, %v", reply, err)
		}
	})
}

func TestTheQueueIsBoundedAndIdleWorkersRetire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, batches, resume := manual(t, 1)
		for range 2 {
			futures := b.AddAll(nil, make([]int, maxQueuedBatches+1))
			if _, err := futures[maxQueuedBatches].Wait(t.Context()); !errors.Is(err, ErrFull) {
				t.Errorf("a request past the bound got %v", err)
			}
			for range maxQueuedBatches {
				<-batches
				resume <- true
			}
			time.Sleep(3 * idleTimeout)
			began := time.Now()
			if b.config.Group.Wait(time.Second); time.Since(began) > 0 {
				t.Error("an idle batcher still has a worker")
			}
		}
	})
}
