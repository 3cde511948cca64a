# shellcheck shell=bash
# Sourced by ./dev test python: builds the wheel, and installs it beside NumPy and PyTorch.

PACKAGES+='
git         |git              |git                   |git          |
'
provide git
install_wheel
export TEST_WHEEL_FOLDER=$PWD/$WHEEL_FOLDER
