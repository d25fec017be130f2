SELECT id, CAST(payload AS BLOB), attempts, reason, error, died_at, position, key
FROM jobs WHERE queue = ?1 AND position > ?2 ORDER BY position LIMIT ?3
