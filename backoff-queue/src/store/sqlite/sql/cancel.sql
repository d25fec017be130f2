DELETE FROM jobs
WHERE queue = ?1 AND id = ?2 AND position IS NULL AND (token IS NULL OR visible_at <= ?3)
