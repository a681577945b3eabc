package outbox_test

import (
	"context"
	"fmt"
	"log"

	"github.com/seawall/seawall/outbox"
)

func ExampleWriter_Invalidate() {
	products, err := outbox.NewWriter[int64](outbox.Table{Dialect: outbox.PostgreSQL}, "product")
	if err != nil {
		log.Fatal(err)
	}
	// A service passes outbox.SQL(tx), outbox.Pgx(tx) or outbox.GORM(tx). This Tx
	// prints what they would run.
	var tx outbox.Tx = func(_ context.Context, query string, args ...any) error {
		fmt.Printf("%s\n%q\n", query, args)
		return nil
	}
	if err := products.Invalidate(context.Background(), tx, 10086); err != nil {
		log.Fatal(err)
	}
	// Output:
	// INSERT INTO "seawall_outbox" (version, cache_name, kind, key_shape, target) VALUES (1, $1, $2, $3, $4)
	// ["product" "key" "int" "10086"]
}
