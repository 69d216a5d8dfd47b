#!/bin/sh
# Usage: debian-program.sh DIR PROGRAM PACKAGE [RELEASE]
# Copies PROGRAM from PACKAGE into DIR. The package is that of this system, or of the Debian RELEASE at its mirror.
# It takes no privileges, and the system's own packages and package lists stay as they are.
set -eu
target=$(cd "$1" && pwd) program=$2 package=$3 release=${4-}
command -v apt-get >/dev/null
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial cache

set -- -qq -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch/cache"
if [ -n "$release" ]; then
  . /etc/os-release
  [ "$ID" = debian ]
  # shellcheck disable=SC2016  # apt-get fills in $(REPO_URI).
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | sed -n 1p)
  echo "deb ${mirror:?no Debian source is known} $release main" >sources.list
  set -- "$@" -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
fi

# The system's hooks are for its own lists and cache.
printf '#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n' >apt.conf
apt-get -c apt.conf "$@" update
apt-get "$@" download "$package"
dpkg -x ./*.deb files
found=$(PATH=$scratch/files/usr/bin:$scratch/files/usr/sbin command -v "$program")
"$found" --version >/dev/null # One that needs a newer C library stops here.
install "$found" "$target/"
