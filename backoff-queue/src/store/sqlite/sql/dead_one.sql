SELECT id, CAST(payload AS BLOB), attempts, reason, error, died_at, position, key
FROM jobs WHERE queue = ?1 AND id = ?2 AND position IS NOT NULL
