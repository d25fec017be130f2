INSERT INTO jobs (queue, id, visible_at, state, payload) VALUES (?1, ?2, ?3, ?4, ?5)
ON CONFLICT DO NOTHING
