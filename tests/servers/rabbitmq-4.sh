# The same as `rabbitmq`, and in its place, with RabbitMQ 4 from conda-forge. It needs micromamba.
version=4.2.5
installed=$(realpath -m "${CARGO_TARGET_DIR:-$here/../target}/rabbitmq-$version")
RABBITMQ_SERVER=$installed/lib/rabbitmq/sbin/rabbitmq-server
if [[ ! -x $RABBITMQ_SERVER ]]; then
    command -v micromamba >/dev/null || fail "micromamba is missing; see https://mamba.readthedocs.io"
    echo "with-servers: installing RabbitMQ $version" >&2
    micromamba create -q -y -p "$installed" -c conda-forge "rabbitmq-server=$version" >"$data/install.log" 2>&1 ||
        fail "cannot install RabbitMQ $version: $(tail -n 20 "$data/install.log")"
fi
# Its own Erlang, and none of the other programs that came with it.
PATH=$installed/lib/erlang/bin:$PATH
source "$here/servers/rabbitmq.sh"
