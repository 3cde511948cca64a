# shellcheck shell=bash
# Part of ./dev: the commands install, deb and abi.

command_install() {
    [[ $# -le 1 ]] || misuse "install takes one folder"
    local prefix=${1:-$HOME/.local} libdir
    if [[ $# == 0 && $EUID == 0 ]]; then prefix=/usr/local; fi
    [[ $prefix == /* ]] || prefix=$CALLED_FROM/$prefix
    provide "${BUILD_NEEDS[@]}"
    build_optimised
    cmake --install build --prefix "$prefix" >/dev/null
    libdir=$prefix/$(sed -n 's/^CMAKE_INSTALL_LIBDIR:PATH=//p' build/CMakeCache.txt)
    if [[ $prefix == /usr/local && $EUID == 0 ]] && has ldconfig; then
        ldconfig
        say "installed in $prefix"
        return
    fi
    say "installed in $prefix. To use it in this shell:"
    # shellcheck disable=SC2016 # The user's shell expands it.
    printf 'export PATH=%q:"$PATH" PKG_CONFIG_PATH=%q\n' "$prefix/bin" "$libdir/pkgconfig"
}

command_deb() {
    [[ $# == 0 ]] || misuse "deb takes no arguments"
    provide "${BUILD_NEEDS[@]}" dpkg-shlibdeps file
    build_optimised
    cpack --config build/CPackConfig.cmake -B build >/dev/null
    say "built" build/covey_*.deb
}

command_abi() {
    [[ $# == 0 ]] || misuse "abi takes no arguments"
    provide compiler python abidiff
    python3 -B tests/install/abi.py
    say "wrote tests/install/libcovey.abi"
}
