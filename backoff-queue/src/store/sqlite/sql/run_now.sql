UPDATE jobs SET visible_at = min(visible_at, ?4)
WHERE queue = ?1 AND id = ?2 AND visible_at IS NOT NULL AND (token IS NULL OR visible_at <= ?3)
