#!/bin/sh
# Usage: pin-versions.sh PYTHON
# Rewrites constraints.txt from a fresh environment, so that nothing installed by hand gets pinned.
# Use the oldest supported Python: versions resolved on a newer one may not install there.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

scripts/ensure-venv.sh "$1" "$scratch/venv"
"$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check -e '.[dev,browser]'
{
  sed -n '/^#/p' constraints.txt
  "$scratch/venv/bin/python" -m pip freeze --exclude-editable
} >"$scratch/constraints.txt"
cp "$scratch/constraints.txt" constraints.txt
