UPDATE keys SET turn_at = min(ifnull(turn_at, ?2), ?2), filled = NULL WHERE line = ?1
