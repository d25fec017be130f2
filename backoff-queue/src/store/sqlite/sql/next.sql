-- A damaged time must not fail the turn. Text sorts after every number, so it is never due.
SELECT CAST(min(first, 1 << 53) AS INTEGER)
FROM (SELECT min(visible_at) AS first FROM jobs WHERE queue = ?1 AND visible_at IS NOT NULL)
