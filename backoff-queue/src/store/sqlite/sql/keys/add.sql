INSERT INTO keys (queue, key) VALUES (?1, ?2)
