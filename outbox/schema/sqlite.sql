CREATE TABLE IF NOT EXISTS seawall_outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT, -- an id must never be used twice
    version    INTEGER NOT NULL,
    cache_name TEXT    NOT NULL,
    kind       TEXT    NOT NULL,
    key_shape  TEXT    NOT NULL DEFAULT '',
    target     BLOB    NOT NULL DEFAULT x'',
    due_at     INTEGER NOT NULL DEFAULT 0,
    claim      INTEGER NOT NULL DEFAULT 0,
    problem    TEXT,
    UNIQUE (due_at, id)
)
