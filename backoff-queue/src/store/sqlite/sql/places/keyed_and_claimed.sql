SELECT visible_at, rowid, CAST(id AS BLOB) FROM jobs INDEXED BY jobs_running
WHERE queue = ?1 AND line > 0 AND token IS NOT NULL AND (visible_at, rowid) > (?3, ?4) AND visible_at <= 1 << 53
ORDER BY visible_at, rowid LIMIT ?2
