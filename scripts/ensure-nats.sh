#!/bin/sh
# Usage: ensure-nats.sh DIR
# Does nothing if nats-server is on the PATH or in /usr/sbin. Otherwise root gets Debian's package installed,
# and anyone else gets the program from that package in DIR, which takes no privileges.
set -eu
PATH=$PATH:/usr/sbin:$1

command -v nats-server >/dev/null && exit

install_package() {
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends nats-server
}

unpack_package() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  (cd "$scratch" && apt-get download -qq nats-server && dpkg -x nats-server_*.deb .) &&
    cp "$scratch/usr/sbin/nats-server" "$1/"
}

if command -v apt-get >/dev/null; then
  echo "No nats-server found: getting it with apt-get." >&2
  if [ "$(id -u)" = 0 ]; then install_package && exit; else unpack_package "$1" && exit; fi
fi

cat >&2 <<'TEXT'
asched needs nats-server 2.9.10 or newer on the PATH. To get one:
  Debian, Ubuntu   sudo apt-get update && sudo apt-get install nats-server
  macOS            brew install nats-server
  anywhere         unpack a release from https://github.com/nats-io/nats-server/releases
TEXT
exit 1
