INSERT INTO jobs (queue, id, visible_at, state, payload, key, line, pushed_at)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
ON CONFLICT DO NOTHING
