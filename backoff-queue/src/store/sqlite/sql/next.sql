-- A damaged time must not fail the turn. Text sorts after every number, so it is never due.
SELECT CAST(min(visible_at, 1 << 53) AS INTEGER)
FROM jobs WHERE queue = ?1 AND line = ?2 AND visible_at IS NOT NULL ORDER BY visible_at LIMIT 1
