UPDATE jobs SET visible_at = ?4, token = NULL WHERE queue = ?1 AND id = ?2 AND token = ?3
