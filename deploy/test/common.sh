# What the scripts of this folder share.
set -euo pipefail
repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
here=$repo/deploy/test
# Tools and images stay here between runs.
work=${TOWLINE_TEST_DIR:-/var/tmp/towline-deploy}
export PATH=$work/tools/bin:$work/prometheus/usr/bin:$PATH:/usr/sbin:/sbin

step() { echo "$(date +%T) $*"; }

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

# same GOT WANT
same() { [ "$1" = "$2" ] || fail "got '$1', want '$2'"; }

# eventually COMMAND...: tries for three minutes.
eventually() {
  local deadline=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || { "$@" || fail "never succeeded: $*"; }
    sleep 1
  done
}

# background NAME COMMAND...: it ends with the namespace that `isolate` made.
background() { "${@:2}" >"$work/logs/$1.log" 2>&1 & }

# start_docker OPTION...
start_docker() {
  export DOCKER_HOST=unix:///run/test-docker.sock DOCKER_CONFIG=$work/docker-config
  echo '{}' >/run/daemon.json
  background dockerd dockerd --host $DOCKER_HOST --config-file /run/daemon.json --data-root "$work/docker" "$@"
  eventually docker info
}
