SELECT key FROM jobs WHERE queue = ?1 AND id = ?2
