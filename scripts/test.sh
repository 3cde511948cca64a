# shellcheck shell=bash
# Part of ./dev: the test command.

# These are in C, and start no other program. Most others use /proc, namespaces or GNU ld.
PORTABLE_SUITES='base|compress|custom|messages|reduce|training|wire'

# targets_for LABELS: the tests to build for such suites; nothing, which means all, for others.
targets_for() {
    [[ $1 == "$PORTABLE_SUITES" || $1 =~ ^($PORTABLE_SUITES)$ ]] || return 0
    find tests -name 'test_*.c' | sed -nE "s,^tests/($1)/test_(.*)\.c\$,\1.\2,p"
}

# The folders of tests/ that hold a test, on one line.
suites() {
    find tests -mindepth 2 -maxdepth 2 \( -name 'test_*.c' -o -name 'test_*.py' \) |
        cut -d / -f 2 | sort -u | xargs
}

# The suites that install and start outside programs, or take long. Each has a prepare.sh, and runs
# only when it is named.
large_suites() {
    find tests -mindepth 2 -maxdepth 2 -name prepare.sh | cut -d / -f 2 | sort | xargs
}

# ctest lists the tests that were skipped whole. This lists cases skipped inside one that passed.
list_skipped_cases() {
    awk 'function show(what) { if (!shown++) print "Skipped cases:"; print "  " test ": " what }
         /^[0-9]+\/[0-9]+ Test: / { test = $3 }
         /^\[  SKIPPED \] [^ ]+$/ && !seen[test $4]++ { show($4) }
         / \.\.\. skipped |^OK \(.*skipped=/ { show($0) }' "$1/Testing/Temporary/LastTest.log"
}

# Older sanitizer runtimes cannot start under the address randomisation of newer kernels.
sanitizer_needs_fixed_addresses() {
    has setarch && setarch -R true 2>/dev/null &&
        [[ $(cat /proc/sys/vm/mmap_rnd_bits 2>/dev/null || echo 32) -gt 28 ]]
}

# With Clang, whose ThreadSanitizer is much faster than GCC's and whose warnings are a second opinion.
configure_sanitized() {
    local debug=-g linker=''
    if strict; then debug=-g1; fi
    if has ld.lld && [[ $(uname) == Linux ]]; then linker=-fuse-ld=lld; fi
    CC=clang configure "$@" "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 $debug -DNDEBUG" \
        "-DCMAKE_EXE_LINKER_FLAGS=$linker"
}

command_test() {
    local variant=test labels='' options=(-DCOVEY_TESTS=ON) ctest=(ctest)
    local needs=("${BUILD_NEEDS[@]}" cmocka python c++ iproute2 nftables aarch64-gcc qemu)
    case ${1:-} in
    asan) options+=('-DCOVEY_SANITIZE=address,undefined') ;;
    # One run serves both: what only Linux has is thin wrappers, with no state that threads share.
    tsan) options+=(-DCOVEY_SANITIZE=thread -DCOVEY_PORTABLE=ON) ;;
    noquic) options+=(-DCOVEY_QUIC=OFF) labels='link|api' ;;
    portable) options+=(-DCOVEY_PORTABLE=ON) ;;
    esac
    if [[ ${#options[@]} != 1 ]]; then
        variant=$1
        shift
    fi
    if [[ $variant == test && $# == 0 && $(uname) != Linux ]]; then
        labels=$PORTABLE_SUITES
        say "note: running the suites that do not need Linux: ${labels//|/ }"
    fi
    # A suite that is named may start another's tests, so then all are built.
    if [[ $# == 0 ]]; then options+=("-DCOVEY_SUITES=${labels:-.*}"); else options+=('-DCOVEY_SUITES=.*'); fi
    [[ $# -le 1 ]] || misuse "test takes one suite"
    if [[ $# == 1 ]]; then
        labels=${1#tests/} labels=${labels%/}
        [[ $labels != *' '* && " $(suites) " == *" $labels "* ]] ||
            die "there is no suite '$1'. There are: $(suites); and asan, tsan, noquic and portable"
    fi
    if [[ $variant == ?san ]]; then
        needs+=(sanitizers ld.lld)
        if sanitizer_needs_fixed_addresses; then ctest=(setarch -R ctest); fi
    fi

    provide "${needs[@]}"
    # shellcheck disable=SC1090 # Each is checked by itself.
    if [[ -f tests/$labels/prepare.sh ]]; then source "tests/$labels/prepare.sh"; fi
    if [[ $variant == ?san ]]; then
        configure_sanitized "build/$variant" "${options[@]}"
    else
        configure_optimised "build/$variant" "${options[@]}"
    fi
    # shellcheck disable=SC2046 # No target's name has a space.
    compile "build/$variant" $(targets_for "$labels")
    ctest+=(--test-dir "build/$variant" -j 4 --output-on-failure --no-tests=error)
    if [[ -n $labels ]]; then
        ctest+=(-L "^($labels)\$")
    else
        ctest+=(-LE "^($(large_suites | tr ' ' '|'))\$")
    fi
    # With the default quarantine of 256 MiB, nearly every allocation of a test is a page fault.
    local asan=quarantine_size_mb=32:malloc_context_size=12:allocator_release_to_os_interval_ms=-1
    ASAN_OPTIONS=${ASAN_OPTIONS:-$asan} UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1} "${ctest[@]}"
    list_skipped_cases "build/$variant"
}
