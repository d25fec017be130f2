# One RabbitMQ node. Exports RABBITMQ_URL, and ERL_EPMD_PORT for a test that starts a node of its own.
need /usr/lib/rabbitmq/bin/rabbitmq-server rabbitmq-server
free_port ERL_EPMD_PORT
free_port port
free_port distribution
export ERL_EPMD_PORT
launch epmd epmd -address 127.0.0.1 -port "$ERL_EPMD_PORT"
await epmd 30 epmd -port "$ERL_EPMD_PORT" -names
mkdir "$data/rabbitmq"
launch rabbitmq "$here/servers/rabbitmq-node" "$data/rabbitmq" "$port" "$distribution"
await rabbitmq 180 grep -q 'Server startup complete' "$data/rabbitmq.log"
export RABBITMQ_URL=amqp://guest:guest@127.0.0.1:$port
