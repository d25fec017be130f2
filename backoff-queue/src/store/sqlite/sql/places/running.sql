SELECT 0, 0, CAST(id AS BLOB) AS bytes FROM jobs INDEXED BY jobs_running
WHERE queue = ?1 AND token IS NOT NULL AND bytes > ?5
ORDER BY bytes LIMIT ?2
