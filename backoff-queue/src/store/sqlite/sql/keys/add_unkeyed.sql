INSERT INTO keys (queue, key, turn_at) VALUES (?1, '', ?2) ON CONFLICT DO NOTHING
