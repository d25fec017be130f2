WHERE queue = ?1 AND line = ?2 AND visible_at <= ?3 AND (?5 IS NULL OR losses != ?5) ORDER BY visible_at
