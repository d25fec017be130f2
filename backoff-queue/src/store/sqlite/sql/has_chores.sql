SELECT 1 FROM jobs WHERE queue = ?1 AND done_until <= ?2
UNION ALL
SELECT 1 FROM keys WHERE queue = ?1 AND filled < ?3
