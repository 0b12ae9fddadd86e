#!/usr/bin/env bash
# Builds the images and runs a test command on them: run.sh pytest -m container
set -euo pipefail
cd "$(dirname "$0")/../.."

export CONTAINERS_CONF=$PWD/tests/container/containers.conf
docker/build.sh docker/worker.Dockerfile leveret-test-worker --quiet
docker/build.sh docker/Dockerfile leveret-test --quiet

if docker info >/dev/null 2>&1; then
  TEST_ENGINE=docker exec "$@"
fi
# Podman's bridges, firewall rules and published ports then vanish with the tests.
TEST_ENGINE=podman exec unshare --net sh -c 'ip link set lo up && exec "$@"' - "$@"
