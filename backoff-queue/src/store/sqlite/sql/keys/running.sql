SELECT count(*), CAST(min(visible_at) AS INTEGER) FROM jobs INDEXED BY jobs_running
WHERE queue = ?1 AND line = ?2 AND token IS NOT NULL AND visible_at > ?3
