SELECT min(turn_at) / 1000 FROM keys WHERE queue = ?1 AND turn_at IS NOT NULL
