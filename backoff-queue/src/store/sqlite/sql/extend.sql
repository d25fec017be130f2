UPDATE jobs SET visible_at = ?4 WHERE queue = ?1 AND id = ?2 AND token = ?3
