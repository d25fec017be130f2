# One PostgreSQL server that takes more connections, and otherwise has its default settings. It is Debian's 15,
# unless POSTGRES_BIN names another's folder. Exports that, and POSTGRES_URL, which is a superuser's.
export POSTGRES_BIN=${POSTGRES_BIN:-/usr/lib/postgresql/15/bin}
need "$POSTGRES_BIN/postgres" postgresql-15
certificates
free_port postgres_port
mkdir "$data/postgres"
# It will not run as root.
unprivileged=(env -C /)
if ((EUID == 0)); then
    unprivileged+=(setpriv --reuid=65534 --regid=65534 --clear-groups)
    chmod 711 "$data" && chown 65534 "$data/postgres"
fi
"${unprivileged[@]}" "$POSTGRES_BIN/initdb" -D "$data/postgres" -U postgres -A trust -E UTF8 --no-locale --no-sync \
    >"$data/postgres.log" 2>&1 || fail "PostgreSQL cannot make its folder: $(tail -n 20 "$data/postgres.log")"
launch postgres "${unprivileged[@]}" "$POSTGRES_BIN/postgres" -D "$data/postgres" -h 127.0.0.1 -p "$postgres_port" -k '' -N 500
export POSTGRES_URL=postgres://postgres@127.0.0.1:$postgres_port/postgres
await postgres 30 "$POSTGRES_BIN/psql" -X "$POSTGRES_URL" -c 'SELECT 1'
