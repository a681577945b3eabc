CREATE TABLE IF NOT EXISTS seawall_outbox (
    id         bigint   GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version    smallint NOT NULL,
    cache_name text     NOT NULL,
    kind       text     NOT NULL,
    key_shape  text     NOT NULL DEFAULT '',
    target     bytea    NOT NULL DEFAULT '',
    due_at     bigint   NOT NULL DEFAULT 0,
    claim      bigint   NOT NULL DEFAULT 0,
    problem    text,
    UNIQUE (due_at, id)
)
