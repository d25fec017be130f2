INSERT INTO breakers (queue, key, state, probed_at, gap, patience) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
ON CONFLICT (queue, key) DO UPDATE SET state = ?3, probed_at = ifnull(probed_at, ?4), gap = ?5, patience = ?6
