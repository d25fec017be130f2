# One ZooKeeper server. Exports ZOOKEEPER_SERVERS.
need /usr/share/java/zookeeper.jar zookeeper
need /usr/share/java/slf4j-simple.jar libslf4j-java
free_port port
cat >"$data/zookeeper.cfg" <<END
dataDir=$data/zookeeper
clientPortAddress=127.0.0.1
clientPort=$port
admin.enableServer=false
END
launch zookeeper java -Xmx256m -cp /usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar \
    org.apache.zookeeper.server.ZooKeeperServerMain "$data/zookeeper.cfg"

zookeeper_serves() {
    timeout 2 bash -c 'exec 3<>"/dev/tcp/127.0.0.1/$0" && echo srvr >&3 && grep -q "Mode: standalone" <&3' "$1"
}
await zookeeper 60 zookeeper_serves "$port"
export ZOOKEEPER_SERVERS=127.0.0.1:$port
