UPDATE keys SET turn_at = ?3, filled = ?4 WHERE queue = ?1 AND key = ?2
