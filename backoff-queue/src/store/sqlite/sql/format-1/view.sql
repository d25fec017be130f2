-- Heads a query on a file of format 1, and makes its jobs look like those of format 2.
WITH jobs AS (
    SELECT rowid, *, '' AS key, 0 AS line, NULL AS pushed_at, NULL AS failures, NULL AS done_until
    FROM main.jobs
)
