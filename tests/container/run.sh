#!/usr/bin/env bash
# Builds the images and runs a test command on them: run.sh pytest -m container
#
# It uses Docker where that runs, and otherwise Podman. With BASE=debootstrap it pulls no image,
# and makes the base from this machine's Debian mirror. Podman needs root here.
set -euo pipefail
cd "$(dirname "$0")/../.."

build_options=(--network host)
if docker info >/dev/null 2>&1; then
  export TEST_ENGINE=docker
else
  export TEST_ENGINE=podman CONTAINERS_CONF=$PWD/tests/container/containers.conf
  build_options+=(--format docker --layers)
fi
if [[ -n ${PIP_CERT:-} ]]; then
  build_options+=(--secret "id=certificates,src=$PIP_CERT")
fi

make_base() (
  root=$(mktemp -d)
  trap 'rm -rf --one-file-system "$root"' EXIT
  chmod 755 "$root"
  source /etc/os-release
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $VERSION_CODENAME" | sed -n 1p)
  echo "Making a base image of Debian $VERSION_CODENAME"
  debootstrap --variant=minbase --include=python3-venv,libpython3-dev \
    "$VERSION_CODENAME" "$root" "$mirror" | sed -n '/^[EW]:/p'
  tar -C "$root" --exclude='*.deb' -c . | $TEST_ENGINE import - "$BASE"
)

if [[ ${BASE:-} == debootstrap ]]; then
  BASE=leveret-test-base
  $TEST_ENGINE image inspect $BASE >/dev/null 2>&1 || make_base
fi
if [[ -n ${BASE:-} ]]; then
  build_options+=(--build-arg "BASE=$BASE")
fi

$TEST_ENGINE build -q "${build_options[@]}" -f docker/worker.Dockerfile -t leveret-test-worker . &
worker=$!
$TEST_ENGINE build -q "${build_options[@]}" -f docker/Dockerfile -t leveret-test .
wait $worker

if [[ $TEST_ENGINE == docker ]]; then
  exec "$@"
fi
# Podman's bridges, firewall rules and published ports then vanish with the tests.
exec unshare --net sh -c 'ip link set lo up && exec "$@"' - "$@"
