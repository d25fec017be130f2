UPDATE jobs
SET visible_at = ?3, position = NULL, died_at = NULL, attempts = NULL, reason = NULL, error = NULL
WHERE queue = ?1 AND id = ?2 AND position IS NOT NULL
