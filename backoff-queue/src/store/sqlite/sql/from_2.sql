-- Fills the tables of format 3 from those of format 2, whose times are milliseconds. There `visible_at` is
-- when a job is due or, if it has a token, when its lease ends. The pause of the key '' is its queue's.
INSERT INTO queues (name, paused_at)
SELECT name, (SELECT strftime('%s') * 1000000 FROM pauses WHERE queue = name AND key = '') FROM old_queues;

INSERT INTO jobs (rowid, queue, id, key, due_at, lease_end, position, done_until, token, lost, pushed_at,
                  state, ended_at, attempts, reason, error, failures, payload)
SELECT rowid, queue, id, key, iif(token IS NULL, visible_at * 1000, NULL), iif(token IS NULL, NULL, visible_at * 1000),
       position, done_until * 1000, token, lost, pushed_at * 1000,
       state, died_at * 1000, attempts, reason, error, failures, payload
FROM old_jobs;

INSERT INTO keys (queue, key, turn_at)
SELECT queue, key, min(due_at) FROM jobs WHERE due_at IS NOT NULL GROUP BY queue, key;

INSERT INTO keys (queue, key, review_at, state, gap, slowed_gap, patience, probed_at, probe)
SELECT queue, key, (strftime('%s') + 3600) * 1000000, state, gap * 1000, gap * 1000, patience * 1000, probed_at * 1000, probe
FROM breakers WHERE TRUE
ON CONFLICT DO UPDATE SET (review_at, state, gap, slowed_gap, patience, probed_at, probe) =
    (excluded.review_at, excluded.state, excluded.gap, excluded.gap, excluded.patience, excluded.probed_at, excluded.probe);

INSERT INTO keys (queue, key, review_at, paused_at)
SELECT queue, key, (strftime('%s') + 3600) * 1000000, strftime('%s') * 1000000 FROM pauses WHERE key > ''
ON CONFLICT DO UPDATE SET (review_at, paused_at) = (excluded.review_at, excluded.paused_at);

DROP TABLE old_queues;
DROP TABLE old_jobs;
DROP TABLE breakers;
DROP TABLE pauses;
