SELECT count(*), count(*) FILTER (WHERE visible_at <= ?2),
       CAST(min(visible_at) FILTER (WHERE visible_at <= ?2) AS INTEGER),
       (SELECT count(*) FROM jobs INDEXED BY jobs_running
        WHERE queue = ?1 AND token IS NOT NULL AND visible_at > ?2),
       (SELECT count(*) FROM jobs WHERE queue = ?1 AND position IS NOT NULL)
FROM jobs WHERE queue = ?1 AND visible_at IS NOT NULL
