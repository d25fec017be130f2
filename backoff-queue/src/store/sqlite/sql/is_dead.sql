SELECT 1 FROM jobs WHERE queue = ?1 AND id = ?2 AND position IS NOT NULL
