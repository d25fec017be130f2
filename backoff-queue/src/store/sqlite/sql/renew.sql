-- A renewal that was held up must not undo a later one.
UPDATE jobs SET visible_at = max(visible_at, ?4) WHERE queue = ?1 AND id = ?2 AND token = ?3
