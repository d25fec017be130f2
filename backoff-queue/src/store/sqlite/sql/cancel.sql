DELETE FROM jobs
WHERE queue = ?1 AND id = ?2 AND visible_at IS NOT NULL AND (token IS NULL OR visible_at <= ?3)
