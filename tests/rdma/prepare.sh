# shellcheck shell=bash
# Sourced by ./dev test rdma: QEMU, and Debian's kernel, which has Soft-RoCE. The kernel and
# BusyBox are unpacked, not installed.

PACKAGES+='
qemu-system-x86_64|qemu-system-x86|qemu-system-x86|qemu|no real verbs are run
soft-roce   |ibverbs-providers iproute2|libibverbs iproute||no real verbs are run
'

present_soft-roce() {
    has rdma && [[ -f /etc/libibverbs.d/rxe.driver ]]
}

unpack_guest() (
    kernel=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2; exit }')
    rm -rf "$1" && mkdir -p "$1" && cd "$1" && apt-get -q download "$kernel" busybox-static || exit
    dpkg-deb -x busybox-static_*.deb . &&
        dpkg-deb --fsys-tarfile linux-image-*.deb |
        tar -x --wildcards '*/vmlinuz*' '*/infiniband/*' '*/crypto/*' '*/kernel/net/ipv[46]/*' '*/veth.ko*' &&
        rm ./*.deb && : >unpacked
)

export TEST_GUEST=${XDG_CACHE_HOME:-$HOME/.cache}/covey/soft-roce
if [[ $(uname -m) == x86_64 ]] && grep -qs '^ID=debian' /etc/os-release; then
    provide qemu-system-x86_64 soft-roce
    if [[ ! -f $TEST_GUEST/unpacked ]]; then
        say "unpacking Debian's kernel in $TEST_GUEST"
        # A first failure usually means that the package lists are absent or stale.
        unpack_guest "$TEST_GUEST" >&2 ||
            { as_root apt-get -q update && unpack_guest "$TEST_GUEST"; } >&2 ||
            die "cannot download Debian's kernel"
    fi
fi
