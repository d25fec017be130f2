SELECT (SELECT count(*) FROM jobs WHERE queue = ?1 AND line = ?2 AND visible_at IS NOT NULL),
       (SELECT count(*) FROM jobs WHERE queue = ?1 AND line = ?2 AND visible_at <= ?3),
       (SELECT count(*) FROM jobs INDEXED BY jobs_running
        WHERE queue = ?1 AND line = ?2 AND token IS NOT NULL AND visible_at > ?3)
