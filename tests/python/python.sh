#!/usr/bin/env bash
# This suite's interpreter. Under ./dev test python it has the wheel. Under a bare ctest it has the
# package that the target covey_python makes in the build folder, which follows edits at once.
set -eu
if [[ -n ${TEST_WHEEL_FOLDER:-} ]]; then
    exec "$TEST_WHEEL_FOLDER/venv/bin/python" "$@"
fi
export PYTHONPATH=$TEST_BUILD/python${PYTHONPATH:+:$PYTHONPATH}
exec "${XDG_CACHE_HOME:-$HOME/.cache}/covey/torch/bin/python" "$@"
