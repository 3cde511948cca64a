# shellcheck shell=bash
# Part of ./dev: NumPy and PyTorch, and the wheel installed beside them, for tests and benchmarks.

PYTHON_STACK=${XDG_CACHE_HOME:-$HOME/.cache}/covey/torch
WHEEL_FOLDER=build/wheel

# PyTorch comes from conda-forge if it can, since PyPI's build brings gigabytes of CUDA.
provide_python_stack() {
    [[ ! -f $PYTHON_STACK/complete ]] || return 0
    local tool
    rm -rf "$PYTHON_STACK"
    for tool in micromamba mamba conda pip; do
        if has $tool; then break; fi
    done
    say "installing NumPy and PyTorch in $PYTHON_STACK, with $tool"
    if [[ $tool == pip ]]; then
        provide python python-dev venv
        python3 -m venv "$PYTHON_STACK"
        "$PYTHON_STACK/bin/python" -m pip install -q numpy torch >&2
    else
        $tool create -q -y -p "$PYTHON_STACK" --override-channels -c conda-forge python=3.12 pip \
            numpy pytorch-cpu 'libtorch=*=cpu_generic*' 'libblas=*=*openblas' >&2
    fi
    touch "$PYTHON_STACK/complete"
}

# install_wheel [PIP_OPTION...]: leaves the wheel in dist/, and an environment that has it in venv/.
# Checkouts share the stack, so that environment only borrows its packages.
install_wheel() {
    local python=$PYTHON_STACK/bin/python venv=$WHEEL_FOLDER/venv
    local site=(-c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    local pip=("$python" -m pip -q --disable-pip-version-check) options=()
    provide "${BUILD_NEEDS[@]}"
    provide_python_stack
    if strict; then options=(-Ccmake.define.COVEY_WERROR=ON); fi
    say "building the wheel in $WHEEL_FOLDER/"
    rm -rf $WHEEL_FOLDER/dist
    "${pip[@]}" wheel --no-deps -w $WHEEL_FOLDER/dist ${options[@]+"${options[@]}"} "$@" . >&2
    "$python" -m venv --clear --without-pip $venv
    "${pip[@]}" --python $venv/bin/python install --no-index $WHEEL_FOLDER/dist/*.whl >&2
    "$python" "${site[@]}" >"$($venv/bin/python "${site[@]}")/stack.pth"
}

command_python() {
    install_wheel -Cbuild-dir=$WHEEL_FOLDER/optimised
    local folder=$PWD/$WHEEL_FOLDER/venv/bin
    cd "$CALLED_FROM" || exit
    PATH=$folder:$PATH exec "$folder/python" "$@"
}
