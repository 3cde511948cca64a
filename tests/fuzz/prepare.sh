# shellcheck shell=bash
# Sourced by `./dev test fuzz`: builds the libFuzzer targets in build/fuzz.

PACKAGES+='libfuzzer   |clang libclang-rt-dev|clang compiler-rt|llvm|
'

present_libfuzzer() {
    echo 'int LLVMFuzzerTestOneInput(const char *d, unsigned long n) { return 0; }' |
        clang -fsanitize=fuzzer,address,undefined -x c - -o build/probe
}

provide libfuzzer
# Unoptimised, it builds several times sooner, which is worth more in a run of seconds.
CC=clang configure build/fuzz -DCOVEY_TESTS=ON -DCOVEY_FUZZ=ON -DCOVEY_WERROR=OFF \
    -DCOVEY_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Fuzz \
    -DCMAKE_C_FLAGS_FUZZ="-g1 -fsanitize=fuzzer-no-link -O$((${FUZZ_SECONDS:-0} >= 60))"
compile build/fuzz fuzzers
# shellcheck disable=SC2034 # The script that sources this one runs it.
if sanitizer_needs_fixed_addresses; then ctest=(setarch -R ctest); fi
