#!/bin/sh
# Usage: ensure-nats.sh DIR
# Puts a current nats-server into DIR, unless there is one of 2.10 or later already. It takes no privileges.
# Where it cannot, it says what to do, and fails only if there is no server at all.
set -eu
PATH=$1:$PATH:/usr/sbin
fetch=$(dirname "$0")/debian-program.sh

is_current() {
  hash -r
  nats-server --version 2>/dev/null | grep -Eq 'v(2\.[1-9][0-9]|[3-9])'
}

is_current && exit
if command -v apt-get >/dev/null; then
  echo "Getting a current nats-server with apt-get, into $1." >&2
  "$fetch" "$1" nats-server nats-server forky || "$fetch" "$1" nats-server nats-server || true
  is_current && exit
fi

cat >&2 <<TEXT
\`asched up\` needs nats-server 2.10 or later, so that a power cut loses nothing. To get one:
  macOS      brew install nats-server
  anywhere   unpack a release from https://github.com/nats-io/nats-server/releases, and copy nats-server into $1
With 2.9.10, \`asched demo\` and \`asched up --no-fsync\` work.
TEXT
command -v nats-server >/dev/null
