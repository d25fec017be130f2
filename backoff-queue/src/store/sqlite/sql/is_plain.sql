SELECT NOT (EXISTS (SELECT 1 FROM keys WHERE queue = ?1)
         OR EXISTS (SELECT 1 FROM breakers WHERE queue = ?1)
         OR EXISTS (SELECT 1 FROM pauses WHERE queue = ?1)
         OR EXISTS (SELECT 1 FROM jobs WHERE queue = ?1 AND done_until IS NOT NULL))
