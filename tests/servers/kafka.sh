# Apache Kafka as one KRaft node, from the Maven artifacts in kafka.pom.xml. Exports KAFKA_BROKERS.
need java default-jre-headless
need mvn maven
mvn -q -B -f "$here/servers/kafka.pom.xml" dependency:build-classpath \
    -Dmdep.outputFile="$data/kafka.classpath" >"$data/maven.log" 2>&1 ||
    fail "Maven cannot fetch Kafka: $(tail -n 20 "$data/maven.log")"
free_port port
free_port controller
cat >"$data/kafka.properties" <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$controller
log.dirs=$data/kafka
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=500
END
kafka=(java -Xmx1g -XX:+UseSerialGC -cp "$(<"$data/kafka.classpath")")
"${kafka[@]}" kafka.tools.StorageTool format --cluster-id backoffTestClusterId0A \
    --config "$data/kafka.properties" >"$data/kafka.log" 2>&1 ||
    fail "Kafka cannot format its folder: $(tail -n 20 "$data/kafka.log")"
launch kafka "${kafka[@]}" kafka.Kafka "$data/kafka.properties"
await kafka 120 grep -q 'Kafka Server started' "$data/kafka.log"
export KAFKA_BROKERS=127.0.0.1:$port
