SELECT done_until, rowid, CAST(id AS BLOB) FROM jobs
WHERE queue = ?1 AND (done_until, rowid) > (?3, ?4) AND done_until <= 1 << 53
ORDER BY done_until, rowid LIMIT ?2
