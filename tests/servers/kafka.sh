# Apache Kafka as one KRaft node, from the Maven artifacts in kafka.pom.xml. Exports KAFKA_BROKERS,
# KAFKA_SASL_BROKERS (SASL/PLAIN), KAFKA_TLS_BROKERS (PLAIN and OAUTHBEARER over TLS), TLS_FOLDER, and
# KAFKA_CLASSPATH for tests that start a broker of their own.
need java default-jre-headless
need mvn maven
mvn -q -B -f "$here/servers/kafka.pom.xml" dependency:build-classpath \
    -Dmdep.outputFile="$data/kafka.classpath" >"$data/maven.log" 2>&1 ||
    fail "Maven cannot fetch Kafka: $(tail -n 20 "$data/maven.log")"
free_port port
free_port controller
free_port sasl
free_port tls
certificates
cat "$TLS_FOLDER"/{key,cert}.pem >"$data/kafka.pem"
cat "$here/servers/kafka.properties" - >"$data/kafka.properties" <<END
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
listeners=PLAINTEXT://127.0.0.1:$port,SASL_PLAINTEXT://127.0.0.1:$sasl,SASL_SSL://127.0.0.1:$tls,CONTROLLER://127.0.0.1:$controller
log.dirs=$data/kafka
listener.name.sasl_ssl.ssl.keystore.location=$data/kafka.pem
END
KAFKA_CLASSPATH=$(<"$data/kafka.classpath")
kafka=(java -Xmx1g -XX:+UseSerialGC -cp "$KAFKA_CLASSPATH")
"${kafka[@]}" kafka.tools.StorageTool format --cluster-id backoffTestClusterId0A \
    --config "$data/kafka.properties" >"$data/kafka.log" 2>&1 ||
    fail "Kafka cannot format its folder: $(tail -n 20 "$data/kafka.log")"
launch kafka "${kafka[@]}" kafka.Kafka "$data/kafka.properties"
await kafka 120 grep -q 'Kafka Server started' "$data/kafka.log"
export KAFKA_BROKERS=127.0.0.1:$port KAFKA_SASL_BROKERS=127.0.0.1:$sasl KAFKA_TLS_BROKERS=127.0.0.1:$tls KAFKA_CLASSPATH
