-- Format 3. Times are microseconds from 1970, and the fields are those of engine/rows.rs.
CREATE TABLE queues (
    name       TEXT PRIMARY KEY, -- it has had a push or a pause
    paused_at  INTEGER,
    paused_for INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- A job has just one of due_at, lease_end, position and done_until, which says its state.
CREATE TABLE jobs (
    queue      TEXT    NOT NULL,
    id         TEXT    NOT NULL,
    key        TEXT    NOT NULL DEFAULT '',
    due_at     INTEGER,
    lease_end  INTEGER,
    position   INTEGER,                    -- its place among the dead letters
    done_until INTEGER,
    token      INTEGER,
    lost       INTEGER NOT NULL DEFAULT 0,
    pushed_at  INTEGER,
    ordered_by TEXT,
    place      INTEGER,
    rank       INTEGER NOT NULL DEFAULT 0, -- 1 if it is behind others, and 2 if it has left its sequence
    state      TEXT,                       -- its retry state; NULL before any failure
    ended_at   INTEGER,                    -- this and the next three are for a job that is dead or done
    attempts   INTEGER,
    reason     TEXT,
    error      TEXT,
    failures   TEXT,                       -- its history, a line each
    payload    BLOB    NOT NULL,
    UNIQUE (queue, id)
);

CREATE TABLE keys (
    queue      TEXT    NOT NULL,
    key        TEXT    NOT NULL, -- '' for the jobs with none
    turn_at    INTEGER,
    filled     INTEGER,
    spaced_by  INTEGER,
    review_at  INTEGER,
    paused_at  INTEGER,
    paused_for INTEGER,
    state      TEXT,
    not_before INTEGER,
    spacing    INTEGER,
    at_once    INTEGER,
    gap        INTEGER,          -- this and the next four are NULL unless its breaker is open
    slowed_gap INTEGER,
    patience   INTEGER,
    probed_at  INTEGER,
    probe      TEXT,
    paced_at   INTEGER,
    owed       REAL,
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;
