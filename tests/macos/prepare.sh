# shellcheck shell=bash
# Zig's C compiler comes with the headers and the library stubs of macOS.
ZIG_VERSION=0.17.1
zig_home=${XDG_CACHE_HOME:-$HOME/.cache}/covey/zig-$ZIG_VERSION

if [[ ! -f $zig_home/installed ]]; then
    provide venv
    say "installing ziglang $ZIG_VERSION in $zig_home"
    python3 -m venv --clear "$zig_home"
    "$zig_home/bin/python" -m pip install -q --no-compile ziglang==$ZIG_VERSION >&2
    : >"$zig_home/installed"
fi
TEST_ZIG=$(echo "$zig_home"/lib/python*/site-packages/ziglang/zig)
export TEST_ZIG ZIG_GLOBAL_CACHE_DIR=$zig_home/cache
