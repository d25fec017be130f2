-- Format 1. Times are milliseconds since 1970.
CREATE TABLE jobs (
    queue      TEXT    NOT NULL,
    id         TEXT    NOT NULL,
    visible_at INTEGER,                    -- when it is due, or its lease ends; NULL once dead
    token      INTEGER,                    -- its claim, if it has one
    lost       INTEGER NOT NULL DEFAULT 0, -- leases lost since its last finished attempt
    state      TEXT,                       -- its retry state; NULL before any failure
    position   INTEGER,                    -- its place among the dead letters; NULL while alive
    died_at    INTEGER,
    attempts   INTEGER,
    reason     TEXT,
    error      TEXT,
    payload    BLOB    NOT NULL,
    UNIQUE (queue, id)
);
CREATE INDEX jobs_live ON jobs (queue, visible_at) WHERE visible_at IS NOT NULL;
CREATE INDEX jobs_running ON jobs (queue) WHERE token IS NOT NULL;
CREATE INDEX jobs_dead ON jobs (queue, position) WHERE position IS NOT NULL;
