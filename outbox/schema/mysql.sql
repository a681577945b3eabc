CREATE TABLE IF NOT EXISTS seawall_outbox (
    id         BIGINT          NOT NULL AUTO_INCREMENT PRIMARY KEY,
    version    SMALLINT        NOT NULL,
    cache_name VARCHAR(100)    NOT NULL,
    kind       VARCHAR(16)     NOT NULL,
    key_shape  VARCHAR(4096)   NOT NULL DEFAULT '',
    target     VARBINARY(8192) NOT NULL DEFAULT '',
    due_at     BIGINT          NOT NULL DEFAULT 0,
    claim      BIGINT          NOT NULL DEFAULT 0,
    problem    TEXT,
    KEY due (due_at, id)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4
