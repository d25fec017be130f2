-- Each query of places takes the queue, how many, and the time, row and id to start after.
-- A damaged time that is text sorts after every number, and no place could hold it.
SELECT visible_at, rowid, CAST(id AS BLOB) FROM jobs
WHERE queue = ?1 AND line = ?6 AND (visible_at, rowid) > (?3, ?4) AND visible_at <= 1 << 53
ORDER BY visible_at, rowid LIMIT ?2
