SELECT 1 FROM jobs WHERE queue = ?1 AND visible_at IS NOT NULL
