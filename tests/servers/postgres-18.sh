# The same as `postgres`, and in its place, with PostgreSQL 18 from conda-forge. It needs micromamba.
version=18.6
installed=$(realpath -m "${CARGO_TARGET_DIR:-$here/../target}/postgresql-$version")
# Root's server runs as another user, who may not be let into the checkout.
if ((EUID == 0)); then installed=/opt/backoff-postgresql-$version; fi
if [[ ! -x $installed/bin/postgres ]]; then
    command -v micromamba >/dev/null || fail "micromamba is missing; see https://mamba.readthedocs.io"
    echo "with-servers: installing PostgreSQL $version" >&2
    micromamba create -q -y -p "$installed" -c conda-forge "postgresql=$version" >"$data/install.log" 2>&1 ||
        fail "cannot install PostgreSQL $version: $(tail -n 20 "$data/install.log")"
fi
POSTGRES_BIN=$installed/bin
source "$here/servers/postgres.sh"
