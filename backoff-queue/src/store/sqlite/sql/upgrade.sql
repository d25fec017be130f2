-- Format 2: what it adds to format-1/schema.sql. A new file gets both.
ALTER TABLE jobs ADD COLUMN key TEXT NOT NULL DEFAULT '';
-- While it is live, its key's `line`, or 0 for no key. Indexes use this and not the key, so that the
-- jobs of new keys are written side by side.
ALTER TABLE jobs ADD COLUMN line INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN pushed_at INTEGER;
-- Its last failures, a line each.
ALTER TABLE jobs ADD COLUMN failures TEXT;
-- How long it is kept, if it is done. `died_at` and `attempts` then say when, and after how many.
ALTER TABLE jobs ADD COLUMN done_until INTEGER;

DROP INDEX jobs_live;
DROP INDEX jobs_running;
CREATE INDEX jobs_live ON jobs (queue, line, visible_at) WHERE visible_at IS NOT NULL;
-- Only for listing jobs in the order that they fall due. The others are in that order in `jobs_live`.
CREATE INDEX jobs_keyed ON jobs (queue, visible_at) WHERE line > 0 AND token IS NULL AND visible_at IS NOT NULL;
CREATE INDEX jobs_running ON jobs (queue, line) WHERE token IS NOT NULL;
CREATE INDEX jobs_done ON jobs (queue, done_until) WHERE done_until IS NOT NULL;

-- The queues that have had a push or a pause.
CREATE TABLE queues (name TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO queues SELECT DISTINCT queue FROM jobs;

-- The keys that have waiting or running jobs. '' is here only while it takes turns with others.
CREATE TABLE keys (
    line    INTEGER PRIMARY KEY,
    queue   TEXT NOT NULL,
    key     TEXT NOT NULL,
    turn_at INTEGER, -- in microseconds, no later than it can be served; NULL if it was found paused
    filled  INTEGER, -- how many of its jobs were running, if it was found at a worker's limit
    UNIQUE (queue, key)
);
CREATE INDEX keys_turns ON keys (queue, turn_at) WHERE turn_at IS NOT NULL;
CREATE INDEX keys_full ON keys (queue, filled) WHERE filled IS NOT NULL;

CREATE TABLE breakers (
    queue     TEXT NOT NULL,
    key       TEXT NOT NULL, -- '' for the jobs with no key
    state     TEXT NOT NULL,
    probed_at INTEGER,       -- when it opened or was last probed; NULL, like the rest, while closed
    gap       INTEGER,       -- from then to the next probe
    patience  INTEGER,       -- the same, while the last one still runs
    probe     TEXT,          -- the id of the last one
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;

CREATE TABLE pauses (
    queue TEXT NOT NULL,
    key   TEXT NOT NULL, -- '' for the whole queue
    PRIMARY KEY (queue, key)
) WITHOUT ROWID;
