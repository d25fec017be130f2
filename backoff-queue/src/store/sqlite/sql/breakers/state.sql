SELECT CAST(state AS BLOB) FROM breakers WHERE queue = ?1 AND key = ?2
