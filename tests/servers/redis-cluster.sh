# A Redis Cluster of three masters. Exports REDIS_CLUSTER_URL.
need redis-server redis-server
nodes=()
for n in 0 1 2; do
    free_port port
    free_port bus
    mkdir "$data/cluster-$n"
    launch "cluster-$n" redis-server --bind 127.0.0.1 --port "$port" --dir "$data/cluster-$n" \
        --appendonly yes --cluster-enabled yes --cluster-port "$bus"
    await "cluster-$n" 10 redis-cli -e -h 127.0.0.1 -p "$port" ping
    nodes+=("127.0.0.1:$port")
done
timeout 60 redis-cli --cluster create "${nodes[@]}" --cluster-yes >"$data/cluster.log" ||
    fail "the cluster did not form: $(<"$data/cluster.log")"

cluster_is_ok() { [[ $(redis-cli -u "redis://$1" cluster info) == *cluster_state:ok* ]]; }
for n in 0 1 2; do await "cluster-$n" 30 cluster_is_ok "${nodes[n]}"; done
export REDIS_CLUSTER_URL=redis+cluster://${nodes[0]},${nodes[1]},${nodes[2]}
