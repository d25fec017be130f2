# One MariaDB server with an empty database. Exports MYSQL_URL.
PATH=$PATH:/usr/sbin
need mariadbd mariadb-server
free_port port
mariadb=(--no-defaults --user="$(id -un)" --datadir="$data/mariadb")
mariadb-install-db "${mariadb[@]}" --auth-root-authentication-method=normal --skip-test-db \
    >"$data/mariadb.log" 2>&1 || fail "MariaDB cannot make its folder: $(tail -n 20 "$data/mariadb.log")"
launch mariadb mariadbd "${mariadb[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$data/mariadb.sock"
await mariadb 60 mariadb --no-defaults -h 127.0.0.1 -P "$port" -u root -e 'CREATE DATABASE demo'
# Without `prefer_socket=false`, mysql_async would leave TCP for the server's Unix socket.
export MYSQL_URL="mysql://root@127.0.0.1:$port/demo?prefer_socket=false"
