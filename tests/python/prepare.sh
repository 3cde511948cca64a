# shellcheck shell=bash
# Sourced by ./dev test python: builds the wheel, and installs it beside NumPy and PyTorch.

source scripts/python.sh
PACKAGES+='
git         |git              |git                   |git          |
'
provide git venv
provide_python_stack
install_wheel
export TEST_WHEEL_FOLDER=$PWD/$WHEEL_FOLDER
