REPLACE INTO breakers (queue, key, state) VALUES (?1, ?2, ?3)
