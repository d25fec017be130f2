UPDATE jobs SET visible_at = ?4, state = ?5, token = NULL, lost = 0
WHERE queue = ?1 AND id = ?2 AND token = ?3
