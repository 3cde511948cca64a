# shellcheck shell=bash
# Part of ./dev: the lint command. Every linter runs, even after one has failed.

LINT_FOLDER=build/lint
LINT_VENV=build/venv

# sources FIND_TEST...: the matching files, one on each line. No source's name has a space.
sources() {
    local folder
    for folder in include src tools python compat examples tests bench scripts; do
        [[ ! -d $folder ]] || find "$folder" -type f \( "$@" \)
    done | sort
}

provide_python_linters() {
    # The stamp names the folder too, since a virtual environment cannot be moved.
    local stamp
    stamp=$(pwd && cat scripts/lint-requirements.txt)
    [[ $(cat $LINT_VENV/stamp 2>/dev/null) != "$stamp" ]] || return 0
    provide venv
    say "installing $(xargs <scripts/lint-requirements.txt) in $LINT_VENV"
    python3 -m venv --clear $LINT_VENV
    $LINT_VENV/bin/python -m pip install -q -r scripts/lint-requirements.txt >&2
    printf '%s\n' "$stamp" >$LINT_VENV/stamp
}

# The folder of an mpi.h, from the system or from ./dev bench; nothing if there is none.
mpi_header_folder() {
    local folder
    for folder in "${XDG_CACHE_HOME:-${HOME:-}/.cache}"/covey/peers/mpich/include \
        /usr/include/*/mpich /usr/include/mpich-* /opt/homebrew/include; do
        if [[ -f $folder/mpi.h ]]; then
            echo "$folder"
            return
        fi
    done
}

# tidy [OPTION...] <FILES: runs in parallel, and prints each failed file's findings in one piece.
tidy() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    xargs -r -P "$(getconf _NPROCESSORS_ONLN)" -I {} bash -c \
        'found=$(clang-tidy --quiet "$@" 2>&1) || { printf "%s\n" "$found"; exit 1; }' - {} "$@"
}

lint_clang_format() {
    sources -name '*.[ch]' -o -name '*.cpp' | xargs clang-format --dry-run -Werror
}

# For a file that this build leaves out, clang-tidy borrows the options of its nearest neighbour.
lint_clang_tidy() {
    local skip='^bench/.*_mpi\.c$|_macos\.c$'
    present ngtcp2 || skip+='|quic'
    grep -q cuda/nccl.c $LINT_FOLDER/compile_commands.json || skip+='|/cuda/|/fake_(cuda|nccl)'
    sources -name '*.c' | grep -vE "$skip" | tidy -p $LINT_FOLDER
}

lint_clang_tidy_portable() {
    sources -path 'src/os/*.c' | xargs grep -l CV_PORTABLE |
        tidy -p $LINT_FOLDER --extra-arg=-DCV_PORTABLE=1
}

lint_clang_tidy_neon() {
    is_arm && return
    present aarch64-gcc || return 0
    sources -path 'src/reduce/*' -name '*neon*.c' |
        tidy -p $LINT_FOLDER --extra-arg=--target=aarch64-linux-gnu
}

lint_clang_tidy_mpi() {
    local folder
    folder=$(mpi_header_folder)
    if [[ -z $folder ]]; then
        say "note: the MPI adapter is linted once ./dev bench has fetched an mpi.h"
        return
    fi
    sources -path 'bench/*_mpi.c' | tidy -p $LINT_FOLDER "--extra-arg=-isystem$folder"
}

lint_shellcheck() {
    sources -name '*.sh' -o -name '*.bash' | xargs shellcheck --external-sources dev .ci/run
}

lint_ruff_check() {
    sources -name '*.py' -o -name '*.pyi' | xargs -r $LINT_VENV/bin/ruff check --quiet
}

lint_ruff_format() {
    sources -name '*.py' -o -name '*.pyi' | xargs -r $LINT_VENV/bin/ruff format --quiet --diff
}

lint_mypy() {
    sources -name '*.py' ! -path 'tests/*' |
        xargs -r $LINT_VENV/bin/python -m mypy --no-error-summary
}

command_lint() {
    [[ $# == 0 || $* == install ]] || misuse "lint takes no argument but install"
    # Homebrew keeps clang-tidy out of the path.
    if has brew; then PATH=$PATH:$(brew --prefix)/opt/llvm/bin; fi
    provide "${BUILD_NEEDS[@]}" cmocka python python-dev clang-format clang-tidy shellcheck aarch64-gcc
    if strict; then provide mpi-header; fi
    provide_python_linters
    [[ $# == 0 ]] || return 0
    configure $LINT_FOLDER -DCOVEY_TESTS=ON

    local linter failed=''
    for linter in clang-format shellcheck ruff-check ruff-format mypy \
        clang-tidy clang-tidy-portable clang-tidy-neon clang-tidy-mpi; do
        say "$linter"
        "lint_${linter//-/_}" || failed+=" $linter"
    done
    [[ -z $failed ]] || die "failed:$failed"
    say "no findings"
}
