SELECT id, position FROM jobs WHERE queue = ?1 AND position IS NOT NULL ORDER BY position LIMIT ?2
