SELECT rowid, id, CAST(payload AS BLOB), CAST(state AS BLOB), lost + (token IS NOT NULL)
FROM jobs WHERE queue = ?1 AND visible_at <= ?2 ORDER BY visible_at LIMIT ?3
