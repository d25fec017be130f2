SELECT min(visible_at) FROM jobs WHERE queue = ?1 AND visible_at IS NOT NULL
