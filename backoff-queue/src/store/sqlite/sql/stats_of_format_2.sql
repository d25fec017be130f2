SELECT EXISTS (SELECT 1 FROM queues WHERE name = ?1),
       (SELECT count(*) FROM jobs WHERE queue = ?1 AND done_until > ?2),
       EXISTS (SELECT 1 FROM pauses WHERE queue = ?1 AND key = ''),
       (SELECT count(*) FROM pauses WHERE queue = ?1 AND key > ''),
       (SELECT count(*) FROM breakers WHERE queue = ?1 AND probed_at IS NOT NULL)
