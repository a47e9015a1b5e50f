#!/usr/bin/env bash
# Runs the tests on a Windows Python under Wine. Arguments go to pytest, in place of the list below.
# It needs Debian on x86-64 with micromamba and uv, root for the first run, and ./test.sh to have run for the models.
set -euo pipefail
cd "$(dirname "$0")/.."

TESTS=(
  tests/{admin,cli,clients,core,gateway,hub,library,pages,policy,protocol,runtime,serve,stores,upgrade,upstream,web}
  tests/search/test_search.py
)
folder=$(realpath -m .cache/wine)
export WINEPREFIX=$folder/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;winemenubuilder.exe=d'
unset DISPLAY

if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-ld >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends wine wine64 binutils-mingw-w64-x86-64
fi

if [ ! -f "$folder/python.done" ]; then
  rm -rf "$folder"
  micromamba create --quiet --yes --platform win-64 --prefix "$folder/python" -c conda-forge python=3.12
  # Wine 8 hangs in Python's WMI query, and lacks the library from which Rust gets random numbers.
  rm "$folder/python/DLLs/_wmi.pyd"
  printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$folder/random.def"
  x86_64-w64-mingw32-ld --shared --entry 0 -o "$folder/python/bcryptprimitives.dll" "$folder/random.def"
  wine winecfg -v win10
  touch "$folder/python.done"
fi

if [ "$(cat "$folder/packages.done" 2>/dev/null)" != "$(cksum <pyproject.toml)" ]; then
  packages=$folder/python/Lib/site-packages
  # Later versions of numpy call functions of the C library that Wine 8 lacks.
  uv pip install --quiet --python-platform x86_64-pc-windows-msvc --python-version 3.12 --only-binary :all: \
    --target "$packages" -r pyproject.toml --extra test numpy==2.2.1

  cksum <pyproject.toml >"$folder/packages.done"
fi

echo "Z:$PWD" >"$folder/python/Lib/site-packages/mcpproxy.pth"
export WINEPATH="Z:$folder/python;Z:$folder/python/Library/bin"
MCPPROXY_MODELS=Z:$(realpath "${MCPPROXY_MODELS:-.cache/models}")
export MCPPROXY_MODELS
unset CI
[ $# -gt 0 ] || set -- --numprocesses 2 --dist loadfile "${TESTS[@]}"
# Python under Wine needs pipes for all three standard handles.
: | wine "$folder/python/python.exe" -m pytest -p no:cacheprovider "$@" 2>&1 | cat
