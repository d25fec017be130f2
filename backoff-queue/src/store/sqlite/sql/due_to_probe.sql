WHERE rowid = (
    WITH due AS NOT MATERIALIZED (
        SELECT rowid AS job, state, visible_at FROM jobs WHERE queue = ?1 AND line = ?2 AND visible_at <= ?3
    ), newest AS (
        SELECT job FROM (SELECT * FROM due ORDER BY visible_at DESC, job DESC LIMIT ?5) WHERE state IS NULL LIMIT 1
    ), anywhere AS (
        SELECT job FROM (SELECT * FROM due ORDER BY visible_at, job
                         LIMIT ?5 OFFSET ?3 / 2 % (SELECT max(count(*), 1) FROM (SELECT 1 FROM due LIMIT ?6)))
        WHERE state IS NULL LIMIT 1
    )
    SELECT coalesce((SELECT job FROM anywhere WHERE ?3 % 2), (SELECT job FROM newest), (SELECT job FROM anywhere),
                    (SELECT job FROM due ORDER BY visible_at, job LIMIT 1))
)
