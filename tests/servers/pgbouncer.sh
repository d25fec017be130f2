# PgBouncer, with transaction pooling, before every database of `postgres`. Name that first. Exports PGBOUNCER_URL.
[[ -v postgres_port ]] || fail "name postgres before pgbouncer"
PATH=$PATH:/usr/sbin
need pgbouncer pgbouncer
free_port port
cat >"$data/pgbouncer.ini" <<END
[databases]
* = host=127.0.0.1 port=$postgres_port user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = any
pool_mode = transaction
max_client_conn = 500
server_round_robin = 1
END
launch pgbouncer "${unprivileged[@]}" pgbouncer "$data/pgbouncer.ini"
export PGBOUNCER_URL=postgres://postgres@127.0.0.1:$port/postgres
await pgbouncer 30 "$POSTGRES_BIN/psql" -X "$PGBOUNCER_URL" -c 'SELECT 1'
