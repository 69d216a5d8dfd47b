#!/usr/bin/env bash
# Usage: current-nats.sh DIR [RELEASE]
# Unpacks the nats-server of a later Debian release into DIR, and prints the folder to put first on the PATH.
# The system's own packages and package lists stay as they are.
set -euo pipefail
mkdir -p "$1/lists/partial" "$1/cache"
cd "$1"

# shellcheck disable=SC2016  # apt-get fills in $(REPO_URI).
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
echo "deb ${mirror:?no Debian source is known: run apt-get update first} ${2:-forky} main" >sources.list
apt=(
  apt-get -qq -o APT::Sandbox::User=root
  -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
  -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache"
)

rm -f nats-server_*.deb
"${apt[@]}" update >&2
"${apt[@]}" download nats-server >&2
dpkg -x nats-server_*.deb .
usr/sbin/nats-server --version >&2
echo "$PWD/usr/sbin"
