#!/usr/bin/env bash
# Builds an image: build.sh DOCKERFILE TAG [OPTIONS...]
#
# It uses Docker where that runs, and otherwise Podman. BASE names another base image. With
# BASE=debootstrap nothing is pulled: the base is made from this machine's Debian mirror, as root,
# with conda-forge's Python, since Debian's is too old.
set -euo pipefail
cd "$(dirname "$0")/.."

options=(--file "$1" --tag "$2" --network host "${@:3}")
engine=docker
if ! docker info >/dev/null 2>&1; then
  command -v podman >/dev/null || { echo "Start Docker, or install Podman." >&2; exit 1; }
  engine=podman
  options+=(--format docker) # its own format has no health checks
fi
if [[ -n ${PIP_CERT:-} ]]; then
  options+=(--secret "id=certificates,src=$PIP_CERT")
fi

make_base() (
  root=$(mktemp -d)
  trap 'rm -rf --one-file-system "$root"' EXIT
  chmod 755 "$root"
  source /etc/os-release
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $VERSION_CODENAME" | sed -n 1p)
  echo "Making a base image of Debian $VERSION_CODENAME"
  debootstrap --variant=minbase "$VERSION_CODENAME" "$root" "$mirror" | sed -n '/^[EW]:/p'
  micromamba create -qy -c conda-forge -p "$root/opt/python" --relocate-prefix /opt/python python=3.15
  ln -s /opt/python/bin/python3 "$root/usr/local/bin/python3"
  tar -C "$root" --exclude='*.deb' -c . | $engine import - "$BASE"
)

if [[ ${BASE:-} == debootstrap ]]; then
  BASE=leveret-test-base
  $engine image inspect $BASE >/dev/null 2>&1 || make_base
fi
exec $engine build "${options[@]}" ${BASE:+--build-arg "BASE=$BASE"} .
