UPDATE keys SET turn_at = min(turn_at, ?3), filled = NULL WHERE queue = ?1 AND filled < ?2
