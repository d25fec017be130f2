UPDATE jobs SET lost = lost - 1 WHERE queue = ?1 AND id = ?2 AND lost > 0
