DELETE FROM keys
WHERE queue = ?1 AND key = '' AND NOT EXISTS (SELECT 1 FROM keys WHERE queue = ?1 AND key > '')
