WHERE queue = ?1 AND id = ?2 AND token = ?3
