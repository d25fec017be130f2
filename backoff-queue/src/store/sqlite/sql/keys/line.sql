SELECT line FROM keys WHERE queue = ?1 AND key = ?2
