SELECT key FROM keys WHERE queue = ?1 AND turn_at <= ?2 ORDER BY turn_at
