# shellcheck shell=bash
# Part of ./dev: what Covey needs from the system, how to tell that it is there, and installing it.

# shellcheck disable=SC2034 # The other parts use it.
BUILD_NEEDS=(compiler cmake ninja pkg-config gnutls nettle jansson ngtcp2 verbs)

# Each row is: need | apt | dnf | Homebrew | what is lost without it (nothing: it is required)
PACKAGES='
compiler    |gcc libc6-dev    |gcc                   |             |
cmake       |cmake            |cmake                 |cmake        |
ninja       |ninja-build      |ninja-build           |ninja        |
pkg-config  |pkg-config       |pkgconf-pkg-config    |pkgconf      |
gnutls      |libgnutls28-dev  |gnutls-devel          |gnutls       |
nettle      |nettle-dev       |nettle-devel          |nettle       |
jansson     |libjansson-dev   |jansson-devel         |jansson      |
cmocka      |libcmocka-dev    |libcmocka-devel       |cmocka       |
python      |python3          |python3               |python       |
venv        |python3-venv     |python3               |python       |
python-dev  |python3-dev      |python3-devel         |python       |
sanitizers  |clang libclang-rt-dev|clang compiler-rt|llvm         |
ccache      |ccache           |ccache                |ccache       |
ld.lld      |lld              |lld                   |lld          |the tests take longer to link
clang-format|clang-format     |clang-tools-extra     |clang-format |
clang-tidy  |clang-tidy       |clang-tools-extra     |llvm         |
shellcheck  |shellcheck       |ShellCheck            |shellcheck   |
abidiff     |abigail-tools    |libabigail            |             |
dpkg-shlibdeps|dpkg-dev       |dpkg-dev              |dpkg         |
file        |file             |file                  |             |
c++         |g++              |gcc-c++               |             |covey.h is not tried as C++
iproute2    |iproute2         |iproute iproute-tc    |             |no network namespaces are used
nftables    |nftables         |nftables              |             |no test can drop packets
iperf3      |iperf3           |iperf3                |iperf3       |QUIC is not compared with TCP
mpi-header  |libmpich-dev     |mpich-devel           |mpich        |the MPI adapter is not linted
qemu        |qemu-user        |qemu-user             |             |the NEON kernels are not run
aarch64-gcc |gcc-aarch64-linux-gnu libc6-dev-arm64-cross|||the NEON kernels are not compiled
ngtcp2      |libngtcp2-dev libngtcp2-crypto-gnutls-dev|ngtcp2-devel ngtcp2-crypto-gnutls-devel||Covey is built without QUIC
verbs       |libibverbs-dev libxxhash-dev|rdma-core-devel xxhash-devel|xxhash|Covey is built without RDMA
'

has() {
    command -v "$1" >/dev/null
}

# compiles COMPILER [OPTION...]: whether it can link a small program, which it leaves as build/probe.
compiles() {
    printf '#include <stdio.h>\nint main(void) { return puts("") < 0; }\n' |
        "$@" -x c - -o build/probe
}

is_arm() {
    [[ $(uname -m) =~ ^(aarch64|arm64)$ ]]
}

present() {
    local cc
    read -ra cc <<<"${CC:-cc}"
    case $1 in
    compiler) compiles "${cc[@]}" ;;
    sanitizers) compiles clang -fsanitize=address,undefined && compiles clang -fsanitize=thread ;;
    aarch64-gcc) is_arm || compiles aarch64-linux-gnu-gcc ;;
    qemu) is_arm || has qemu-aarch64 ;;
    gnutls | jansson | cmocka) pkg-config --exists "$1" ;;
    nettle) pkg-config --exists nettle hogweed ;;
    ngtcp2) pkg-config --exists 'libngtcp2 >= 0.12' libngtcp2_crypto_gnutls ;;
    verbs) "${cc[@]}" -E -include infiniband/verbs.h -include xxhash.h -x c /dev/null ;;
    mpi-header) [[ -n $(mpi_header_folder) ]] ;;
    python) python3 -c 'import sys; sys.exit(sys.version_info < (3, 9))' ;;
    venv) python3 -c 'import ensurepip, venv' ;;
    python-dev) [[ -f $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ;;
    iproute2) has ip ;;
    nftables) has nft ;;
    *) if has "present_$1"; then "present_$1"; else has "$1"; fi ;;
    esac >/dev/null 2>&1
}

package_manager() {
    if has apt-get; then
        echo apt-get
    elif has dnf; then
        echo dnf
    elif has brew; then
        echo brew
    fi
}

# field NEED COLUMN
field() {
    awk -F ' *[|]' -v need="$1" -v column="$2" '$1 == need { print $column }' <<<"$PACKAGES"
}

is_optional() {
    ! strict && [[ -n $(field "$1" 5) ]]
}

# The packages for these needs that are not installed, on one line.
packages_for() {
    local column need package wanted=''
    case $(package_manager) in
    apt-get) column=2 ;;
    dnf) column=3 ;;
    brew) column=4 ;;
    *) return 0 ;;
    esac
    for need in "$@"; do
        for package in $(field "$need" $column); do
            [[ "$wanted " == *" $package "* ]] || is_installed "$package" || wanted+=" $package"
        done
    done
    echo "${wanted# }"
}

is_installed() {
    case $(package_manager) in
    apt-get) [[ $(dpkg-query -W -f '${Status}' "$1") == *'ok installed'* ]] ;;
    dnf) rpm -q "$1" ;;
    brew) brew list "$1" ;;
    esac >/dev/null 2>&1
}

# The line that an administrator would type to install these packages.
install_command() {
    case $(package_manager) in
    apt-get) echo "sudo apt-get update && sudo apt-get install --no-install-recommends $1" ;;
    dnf) echo "sudo dnf install $1" ;;
    brew) echo "brew install $1" ;;
    esac
}

# Whether this user can install these packages. Asks for a password only at a terminal, and once.
may_install() {
    [[ ${DEV_NO_INSTALL:-0} == 0 && -z ${sudo_refused:-} ]] || return 1
    [[ $EUID != 0 && $(package_manager) != brew ]] || return 0
    has sudo || return 1
    sudo -n true 2>/dev/null && return
    [[ -t 0 && -t 2 ]] && say "using sudo to install $1" && sudo -v && return
    sudo_refused=1
    return 1
}

as_root() {
    if [[ $EUID == 0 ]]; then "$@"; else sudo -n "$@"; fi
}

run_installer() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -y -o DPkg::Lock::Timeout=120)
    case $(package_manager) in
    apt-get)
        # A first failure usually means that the package lists are absent or stale.
        as_root "${apt[@]}" install --no-install-recommends "$@" && return
        as_root "${apt[@]}" update
        as_root "${apt[@]}" install --no-install-recommends "$@"
        ;;
    dnf) as_root dnf install -y "$@" ;;
    brew) brew install "$@" ;;
    esac
}

# Tries to install these needs. The caller looks at what is there afterwards.
try_install() {
    local names packages
    names=$(packages_for "$@")
    [[ -n $names ]] && may_install "$names" || return 0
    say "installing $names with $(package_manager)"
    read -ra packages <<<"$names"
    run_installer "${packages[@]}" </dev/null >build/install.log 2>&1 && return
    tail -n 5 build/install.log >&2
    say "that failed; the whole output is in build/install.log"
}

# Those of the needs that are not there, on one line.
lacking() {
    local need absent=''
    for need in "$@"; do
        present "$need" || absent+=" $need"
    done
    echo "${absent# }"
}

# provide NEED...: installs what is missing. Exits if a required need cannot be met.
provide() {
    local need names required=() optional=()
    for need in $(lacking "$@"); do
        if is_optional "$need"; then optional+=("$need"); else required+=("$need"); fi
    done

    if [[ ${#required[@]} != 0 ]]; then
        try_install "${required[@]}"
        local absent
        absent=$(lacking "${required[@]}")
        [[ -z $absent ]] || explain_missing "$absent" "${required[@]}" ${optional[@]+"${optional[@]}"}
    fi

    # One at a time, so that a package that this system does not offer costs only itself.
    for need in ${optional[@]+"${optional[@]}"}; do
        present "$need" || try_install "$need"
        present "$need" && continue
        names=$(packages_for "$need")
        say "note: without $need, $(field "$need" 5).${names:+ To add it: $(install_command "$names")}"
    done
}

# explain_missing ABSENT NEED...
explain_missing() {
    local absent=$1 names
    shift
    names=$(packages_for "$@")
    [[ -n $names ]] || die "missing or unusable, and no package is known that would help: $absent"
    say "missing: $absent. Run this, or ask an administrator to, then try again:"
    printf '\n    %s\n\n' "$(install_command "$names")" >&2
    exit 1
}
