#!/bin/sh
# Usage: ensure-venv.sh PYTHON DIR
# Creates a virtual environment with pip in DIR. One that is there keeps its packages.
set -eu
python=$1 venv=$2

"$venv/bin/python" -m pip --version >/dev/null 2>&1 && exit
if [ -x "$venv/bin/python" ]; then
  python=$venv/bin/python # Made by uv, or left half made: only pip is missing.
fi

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
  echo "asched needs Python 3.11 or newer, and $python is older or missing. Name another: make PYTHON=python3.13" >&2
  exit 1
fi
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
  echo "$python cannot create a virtual environment. On Debian and Ubuntu: apt-get install python3-venv" >&2
  exit 1
fi

if [ -x "$venv/bin/python" ]; then
  "$python" -m ensurepip
else
  "$python" -m venv "$venv"
fi
