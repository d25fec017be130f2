DELETE FROM jobs
WHERE rowid IN (SELECT rowid FROM jobs WHERE queue = ?1 AND done_until <= ?2 LIMIT ?3)
