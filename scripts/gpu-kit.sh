#!/usr/bin/env bash
# scripts/gpu-kit.sh [BUILD]: packs the tests and the benchmark that need a GPU into build/gpu-kit,
# for a machine that can install nothing. It takes what `./dev test gpu` has left in BUILD
# (build/test), and the wheel that `./dev python` has, if it is there.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
tests=${1:-build/test}/tests/bin
test=$tests/gpu.hardware
kit=build/gpu-kit
[[ -x $test ]] || { echo "$test is missing: run ./dev test gpu first" >&2 && exit 1; }
rm -rf $kit
mkdir -p $kit/{lib,tests/support}
cp "$tests"/gpu.{hardware,nccl} bench/cuda_gloo.py $kit
cp tests/python/{torch_rig,test_torch_calls,test_torch_cuda}.py $kit/tests
cp tests/support/*.py $kit/tests/support
for wheel in build/wheel/dist/*.whl; do
    [[ ! -f $wheel ]] || python3 -m zipfile -e "$wheel" $kit/python
done

# The C library stays that machine's own, since its driver was built for it.
ldd "$test" | sed -n 's/^.* => \(\/.*\) (0x.*$/\1/p' |
    grep -vE '/lib(c|m|dl|pthread|rt)\.so' | while read -r library; do cp -L "$library" $kit/lib; done

cat >$kit/run <<'END'
#!/bin/sh
cd "$(dirname "$0")" || exit
# PyTorch may have brought the only NCCL.
nccl=$(python3 -c 'import nvidia.nccl as n; print(*n.__path__)' 2>/dev/null)/lib
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nccl:$PWD/lib" PYTHONPATH="$PWD/python"
./gpu.hardware || exit
./gpu.nccl || [ $? = 77 ] || exit
[ -d python ] || { echo "no more: the kit was packed without the wheel" && exit; }
python3 tests/test_torch_cuda.py || exit
exec python3 cuda_gloo.py "$@"
END
chmod +x $kit/run
echo "copy $kit ($(du -sh $kit | cut -f 1)) to the machine, and start its ./run"
