SELECT position, rowid, CAST(id AS BLOB) FROM jobs
WHERE queue = ?1 AND (position, rowid) > (?3, ?4) AND position <= 1 << 53
ORDER BY position, rowid LIMIT ?2
