-- Gives a file of format 1 what `from_2.sql` reads of format 2.
ALTER TABLE jobs ADD COLUMN key TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN pushed_at INTEGER;
ALTER TABLE jobs ADD COLUMN failures TEXT;
ALTER TABLE jobs ADD COLUMN done_until INTEGER;
CREATE TABLE queues AS SELECT DISTINCT queue AS name FROM jobs;
CREATE TABLE keys (key);
CREATE TABLE breakers (queue, key, state, probed_at, gap, patience, probe);
CREATE TABLE pauses (queue, key);
