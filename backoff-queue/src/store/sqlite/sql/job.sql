SELECT CASE
           WHEN token IS NOT NULL AND visible_at > ?3 THEN 'running'
           WHEN visible_at IS NOT NULL THEN 'waiting'
           WHEN position IS NOT NULL THEN 'dead'
           ELSE 'done'
       END,
       CAST(ifnull(visible_at, died_at) AS INTEGER), iif(?4, CAST(payload AS BLOB), NULL), key,
       CAST(state AS BLOB), CAST(failures AS BLOB), CAST(attempts AS INTEGER),
       CAST(pushed_at AS INTEGER), reason, error
FROM jobs WHERE queue = ?1 AND id = ?2 AND ifnull(done_until > ?3, TRUE)
