#!/bin/sh
# Usage: ensure-promtool.sh DIR
# Puts promtool, which tests the alerts, into DIR unless it is on the PATH. It takes no privileges.
set -eu
PATH=$1:$PATH
fetch=$(dirname "$0")/debian-program.sh

command -v promtool >/dev/null && exit
# It has a package of its own from Debian 13 on.
"$fetch" "$1" promtool promtool 2>/dev/null || "$fetch" "$1" promtool prometheus ||
  echo "The alerts will not be tested: put promtool on the PATH. It comes with Prometheus." >&2
