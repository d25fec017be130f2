INSERT INTO keys (queue, key, turn_at) VALUES (?1, ?2, ?3)
ON CONFLICT (queue, key) DO UPDATE SET turn_at = min(ifnull(turn_at, ?3), ?3), filled = NULL
