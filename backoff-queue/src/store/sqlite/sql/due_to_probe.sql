WHERE rowid = (
    SELECT job FROM (
        SELECT * FROM (SELECT rowid AS job, state, visible_at FROM jobs
                       WHERE queue = ?1 AND line = ?2 AND visible_at <= ?3 ORDER BY visible_at LIMIT ?5)
        UNION ALL
        SELECT * FROM (SELECT rowid AS job, state, visible_at FROM jobs
                       WHERE queue = ?1 AND line = ?2 AND visible_at <= ?3 ORDER BY visible_at DESC LIMIT ?5)
    )
    ORDER BY state IS NOT NULL, visible_at, job LIMIT 1
)
