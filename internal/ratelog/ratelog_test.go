package ratelog

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepeatsAreHeldBackAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(slog.New(slog.NewTextHandler(&out, nil)))
		log.Info("other")
		for range 11 {
			log.Warn("down")
			time.Sleep(interval / 10)
		}
		if text := out.String(); strings.Count(text, "\n") != 3 || !strings.HasSuffix(text, `"seawall: down" repeats=9`+"\n") {
			t.Errorf("logged:\n%s", text)
		}
	})
}
