DELETE FROM jobs WHERE queue = ?1 AND id = ?2 AND done_until <= ?3
