# shellcheck shell=bash
# Sourced by ./dev test python: builds the wheel, and installs it beside NumPy and PyTorch.

PACKAGES+='
git         |git              |git                   |git          |
'
provide git
# Lightly optimised, which compiles in a fraction of the time.
install_wheel "-Cbuild-dir=$WHEEL_FOLDER/light" -Ccmake.define.COVEY_LTO=OFF \
    '-Ccmake.define.CMAKE_C_FLAGS_RELEASE=-Og -DNDEBUG'
export TEST_WHEEL_FOLDER=$PWD/$WHEEL_FOLDER
