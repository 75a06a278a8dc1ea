#!/usr/bin/env bash
# Installs whichever is missing of the two servers that the tests and examples/cluster start for themselves.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v initdb >/dev/null && ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  if ! command -v apt-get >/dev/null; then
    echo "Install PostgreSQL, and put its initdb on the PATH." >&2
    exit 1
  fi
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -q
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends postgresql
fi

if ! command -v temporal >/dev/null && [ ! -x .servers/temporal/bin/temporal ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Install micromamba and run this again, or put Temporal's own command, temporal, on the PATH." >&2
    exit 1
  fi
  micromamba create -y -q -p "$PWD/.servers/temporal" -c conda-forge temporalio-cli
fi
