# No server, but the `backoff` of the release that wrote format 1. Exports RELEASED_BACKOFF.
release=7dd9974
built=$(realpath -m "${CARGO_TARGET_DIR:-$here/../target}/released/$release")
if [[ ! -x $built/backoff ]]; then
    echo "with-servers: building $release" >&2
    git -C "$here/.." cat-file -e "$release^{commit}" || git -C "$here/.." fetch --unshallow
    mkdir -p "$data/release" "$built"
    git -C "$here/.." archive "$release" | tar -x -C "$data/release"
    (cd "$data/release" && CARGO_TARGET_DIR=target cargo build --locked -p backoff-cli --config profile.dev.debug=false) \
        >"$data/release.log" 2>&1 || fail "cannot build $release: $(tail -n 20 "$data/release.log")"
    mv "$data/release/target/debug/backoff" "$built/backoff"
fi
export RELEASED_BACKOFF=$built/backoff
