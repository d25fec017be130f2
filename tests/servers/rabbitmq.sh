# One node of Debian's RabbitMQ, or of the one at RABBITMQ_SERVER. Exports RABBITMQ_URL, RABBITMQ_TLS_URL
# and TLS_FOLDER, and RABBITMQ_SERVER and ERL_EPMD_PORT for a test that starts a node of its own.
export RABBITMQ_SERVER=${RABBITMQ_SERVER:-/usr/lib/rabbitmq/bin/rabbitmq-server}
need "$RABBITMQ_SERVER" rabbitmq-server
certificates
free_port ERL_EPMD_PORT
free_port port
free_port tls
free_port distribution
export ERL_EPMD_PORT
launch epmd epmd -address 127.0.0.1 -port "$ERL_EPMD_PORT"
await epmd 30 epmd -port "$ERL_EPMD_PORT" -names
mkdir "$data/rabbitmq"
launch rabbitmq "$here/servers/rabbitmq-node" "$data/rabbitmq" "$port" "$distribution" \
    "listeners.ssl.1 = 127.0.0.1:$tls" "ssl_options.cacertfile = $TLS_FOLDER/ca.pem" \
    "ssl_options.certfile = $TLS_FOLDER/cert.pem" "ssl_options.keyfile = $TLS_FOLDER/key.pem" \
    'ssl_options.verify = verify_peer' 'ssl_options.fail_if_no_peer_cert = false' \
    'auth_mechanisms.1 = PLAIN' 'auth_mechanisms.2 = EXTERNAL' 'ssl_cert_login_from = common_name'
await rabbitmq 180 grep -q 'Server startup complete' "$data/rabbitmq.log"
export RABBITMQ_URL=amqp://guest:guest@127.0.0.1:$port RABBITMQ_TLS_URL=amqps://guest:guest@127.0.0.1:$tls
