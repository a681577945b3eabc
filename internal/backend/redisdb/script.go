package redisdb

import (
	"context"
	"embed"
	"strconv"

	"github.com/redis/go-redis/v9"
)

//go:embed lua/*.lua
var sources embed.FS

var (
	swapScript      = newScript("swap")
	tombstoneScript = newScript("tombstone")
	counterScript   = newScript("counter")
	canaryScript    = newScript("canary")
	locateScript    = newScript("locate")
	readScript      = newScript("read")
	pollScript      = newScript("common", "poll")
	appendScript    = newScript("common", "log", "append", "index", "append_index")
	lookupScript    = newScript("common", "log", "index", "lookup")
	checkScript     = newScript("common", "log", "check")
	blobScript      = newScript("common", "blob")
	deniesScript    = newScript("common", "denies")
	buildScript     = newScript("common", "build")
	editScript      = newScript("common", "edit")
	reportsScript   = newScript("common", "reports")

	scriptBySHA = map[any]string{} // filled in by newScript
)

// script is the SHA-1 of a script, ready to be an argument.
type script struct{ sha any }

func newScript(parts ...string) script {
	var source string
	for _, part := range parts {
		text, _ := sources.ReadFile("lua/" + part + ".lua") // embedded, so it is there
		source += string(text)
	}
	s := script{redis.NewScript(source).Hash()}
	scriptBySHA[s.sha] = source
	return s
}

// args returns the command that runs the script.
func (s script) args(keys []string, rest ...any) []any {
	args := append(make([]any, 0, 3+len(keys)+len(rest)), "evalsha", s.sha, len(keys))
	for _, key := range keys {
		args = append(args, key)
	}
	return append(args, rest...)
}

// send sends commands in one round trip, and a second for scripts that the
// server does not have. It returns an error only for an outage; a refusal stays
// with its command.
func (db *DB) send(ctx context.Context, commands ...redis.Cmder) error {
	db.process(ctx, commands)
	var again []redis.Cmder
	for _, command := range commands {
		if err := command.Err(); err != nil && redis.HasErrorPrefix(err, "NOSCRIPT") {
			args := command.Args()
			args[0], args[1] = "eval", scriptBySHA[args[1]]
			command.SetErr(nil)
			again = append(again, command)
		}
	}
	if again != nil {
		db.process(ctx, again)
	}
	for _, command := range commands {
		if err := command.Err(); err != nil && isOutage(err) {
			return err
		}
	}
	return nil
}

func (db *DB) process(ctx context.Context, commands []redis.Cmder) {
	if len(commands) == 1 {
		commands[0].SetErr(db.client.Process(ctx, commands[0]))
		return
	}
	pipeline := db.client.Pipeline()
	for _, command := range commands {
		_ = pipeline.Process(ctx, command) // only queues
	}
	_, err := pipeline.Exec(ctx)
	if err == nil || !isOutage(err) {
		return
	}
	for _, command := range commands {
		if command.Err() == nil { // it may never have been sent
			command.SetErr(err)
		}
	}
}

// do sends one command about a key, which moves about so many bytes. After an
// error the client may still be using the command.
func (db *DB) do(ctx context.Context, key string, bytes int, command redis.Cmder) error {
	n, err := db.route(ctx, key)
	if err != nil {
		return err
	}
	_, err = call(ctx, n, key, db.timeLimit(bytes), func(ctx context.Context) (struct{}, error) {
		_ = db.send(ctx, command) // the command holds the error
		return struct{}{}, command.Err()
	})
	return err
}

// run runs a script in the log's slot that returns strings.
func (db *DB) run(ctx context.Context, bytes int, args []any) ([]string, error) {
	command := redis.NewStringSliceCmd(ctx, args...)
	if err := db.do(ctx, db.logKey(), bytes, command); err != nil {
		return nil, err
	}
	return command.Val(), nil
}

// number reads a number that one of our scripts printed.
func number(digits string) uint64 {
	n, _ := strconv.ParseUint(digits, 10, 64)
	return n
}

// fields reads what HGETALL returned to a script.
func fields(list []string) map[string]string {
	m := make(map[string]string, len(list)/2)
	for i := 0; i+1 < len(list); i += 2 {
		m[list[i]] = list[i+1]
	}
	return m
}
