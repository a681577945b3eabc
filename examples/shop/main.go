// Command shop is a product catalogue behind Seawall. On its own it puts plain
// cache-aside and Seawall through the same failures and prints what it measured;
// "shop serve" runs the catalogue as an HTTP service. README.md is the guide.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/seawall/seawall/examples/shop/demo"
)

func main() {
	logging.Disable()              // go-redis would print each failed dial; Seawall reports an outage once
	signal.Ignore(syscall.SIGPIPE) // or "shop | head" would end before it has cleaned up
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	var db, redis string
	root := &cobra.Command{
		Use:   "shop [scenario...]",
		Short: "Compare plain cache-aside with Seawall",
		Long: "Compare plain cache-aside with Seawall, in all of these scenarios or in those named:\n  " +
			strings.Join(demo.Scenarios(), ", "),
		Args:          cobra.ArbitraryArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, only []string) error {
			progress := newProgress(cmd.ErrOrStderr())
			return demo.Run(cmd.Context(), demo.Options{DB: db, Redis: redis, Only: only, Progress: progress.show}, cmd.OutOrStdout())
		},
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.PersistentFlags().StringVar(&db, "db", "", "a PostgreSQL `URL` (default: a temporary SQLite database)")
	root.PersistentFlags().StringVar(&redis, "redis", "", "a Redis `URL` (default: the memory store)")

	var s service
	serve := &cobra.Command{
		Use:   "serve",
		Short: "Serve the catalogue's API, /metrics and the dashboard",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s.db, s.redis = db, redis
			return s.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	serve.Flags().StringVar(&s.listen, "listen", "127.0.0.1:8080", "the `address` to listen on; the API has no login")
	serve.Flags().StringVar(&s.name, "name", "seawall_shop", "with --db, what the names of tables and Redis keys start with")
	serve.Flags().IntVar(&s.products, "products", 100_000, "how many products to start with")
	serve.Flags().DurationVar(&s.queryTime, "query-time", 10*time.Millisecond, "how long to hold each query, like a real one")
	root.AddCommand(serve)
	return root
}
