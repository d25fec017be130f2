-- The index counts running jobs along with waiting ones, so there is room for each key that has any.
WITH busy AS (
    SELECT DISTINCT line FROM jobs INDEXED BY jobs_running WHERE queue = ?1 AND token IS NOT NULL
), longest AS (
    SELECT line FROM jobs WHERE queue = ?1 AND line > 0 AND visible_at IS NOT NULL
    GROUP BY line ORDER BY count(*) DESC LIMIT ?2 + (SELECT count(*) FROM busy)
)
SELECT key FROM longest CROSS JOIN keys USING (line)
UNION ALL
SELECT * FROM (SELECT key FROM pauses WHERE queue = ?1 AND key > '' LIMIT ?3)
UNION ALL
SELECT * FROM (SELECT key FROM breakers WHERE queue = ?1 AND key > '' AND probed_at IS NOT NULL LIMIT ?3)
