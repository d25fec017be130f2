UPDATE jobs
SET visible_at = NULL, token = NULL, lost = 0, state = NULL, died_at = ?4, attempts = ?5, done_until = ?6
WHERE queue = ?1 AND id = ?2 AND token = ?3
