SELECT CAST(state AS BLOB), CAST(max(probed_at + gap, min(probed_at + patience, ifnull(
    (SELECT visible_at FROM jobs WHERE queue = ?1 AND id = probe AND token IS NOT NULL), 0))) AS INTEGER)
FROM breakers WHERE queue = ?1 AND key = ?2 AND probed_at + gap + patience IS NOT NULL
