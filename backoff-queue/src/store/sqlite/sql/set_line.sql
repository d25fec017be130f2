UPDATE jobs SET line = ?3 WHERE queue = ?1 AND id = ?2
