SELECT id, position FROM jobs WHERE queue = ?1 AND position IS NOT NULL ORDER BY position DESC LIMIT ?2
