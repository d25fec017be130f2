UPDATE breakers SET probed_at = ?3, probe = ?4 WHERE queue = ?1 AND key = ?2
