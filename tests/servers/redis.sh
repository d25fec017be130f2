# One Redis server with an append-only file, and otherwise its default settings. Exports REDIS_URL.
need redis-server redis-server
need openssl openssl # The TLS test makes certificates for a server of its own.
free_port port
mkdir "$data/redis"
launch redis redis-server --bind 127.0.0.1 --port "$port" --dir "$data/redis" --appendonly yes
await redis 10 redis-cli -e -h 127.0.0.1 -p "$port" ping
export REDIS_URL=redis://127.0.0.1:$port
