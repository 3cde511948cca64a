"""Turns the tensors of one call into memory that Covey can use, by a copy where it must."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence

import torch

from .. import ArgumentError, Comm, DType, Memory, Op, Starter
from ._cuda import CallerStream

_REAL_DTYPES = {
    torch.bool: DType.BOOL,
    torch.int8: DType.I8,
    torch.int16: DType.I16,
    torch.int32: DType.I32,
    torch.int64: DType.I64,
    torch.uint8: DType.U8,
    torch.uint16: DType.U16,
    torch.uint32: DType.U32,
    torch.uint64: DType.U64,
    torch.float16: DType.F16,
    torch.bfloat16: DType.BF16,
    torch.float32: DType.F32,
    torch.float64: DType.F64,
}
_DTYPES = {**_REAL_DTYPES, torch.complex64: DType.C64}
_PAIRS = {torch.complex32: DType.F16, torch.complex128: DType.F64}

_KINDS = torch.distributed.ReduceOp.RedOpType
OPS = {
    int(_KINDS.SUM): Op.SUM,
    int(_KINDS.AVG): Op.AVG,
    int(_KINDS.PRODUCT): Op.PROD,
    int(_KINDS.MIN): Op.MIN,
    int(_KINDS.MAX): Op.MAX,
    int(_KINDS.BAND): Op.BAND,
    int(_KINDS.BOR): Op.BOR,
    int(_KINDS.BXOR): Op.BXOR,
}
"""By a ReduceOp's hash, which is its kind's number, and much quicker to get than the kind."""

_Pairs = list[tuple[torch.Tensor, torch.Tensor]]
"""Staged copies, each beside the caller's tensor."""


class RefusedError(ArgumentError):
    """An argument was found wrong before the call reached the library."""


def reduction(reduce_op: torch.distributed.ReduceOp, dtype: torch.dtype) -> Op:
    op = OPS.get(hash(reduce_op))
    if op is None or not (dtype in _DTYPES or (dtype in _PAIRS and op in (Op.SUM, Op.AVG))):
        raise RefusedError(f"Covey cannot reduce {dtype} with {reduce_op.op.name}")
    return op


def width(dtype: torch.dtype) -> int:
    """How many of Covey's elements make one of PyTorch's. Types that it lacks move as bytes."""
    return 1 if dtype in _DTYPES else 2 if dtype in _PAIRS else int(dtype.itemsize)


def counts(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [tensor.numel() * width(tensor.dtype) for tensor in tensors]


def as_it_is(tensor: torch.Tensor) -> Memory | None:
    """The memory of an ordinary tensor in the host's memory; None for any that needs more care."""
    if type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout is torch.strided:
        dtype = _REAL_DTYPES.get(tensor.dtype)
        if dtype is not None and tensor.is_contiguous() and not tensor.is_neg():
            address = tensor.data_ptr()
            return Memory(address, tensor.numel(), dtype, tensor) if address else None
    return None


def _is_flat(tensor: torch.Tensor) -> bool:
    """Whether its memory holds its values, in order."""
    return bool(tensor.is_contiguous() and not tensor.is_neg() and not tensor.is_conj())


def _memory(flat: torch.Tensor) -> Memory:
    address, count, dtype = flat.data_ptr(), flat.numel(), _DTYPES.get(flat.dtype)
    if count and not address:
        raise RefusedError(f"this {type(flat).__name__} has no memory of its own")
    if dtype is not None:
        return Memory(address, count, dtype, flat)
    if flat.is_quantized:
        raise RefusedError("Covey takes no quantized tensors")
    return Memory(address, count * width(flat.dtype), _PAIRS.get(flat.dtype, DType.U8), flat)


class Staging:
    """The thread that makes the call fills it in; any thread may then finish it."""

    __slots__ = ("_comm", "_lock", "_steps", "calls", "stream")

    def __init__(self, comm: Comm, blocks: bool) -> None:
        self.calls: Comm | Starter = comm if blocks else comm.start
        self._comm = comm
        self._steps: list[Callable[[], object]] = []
        self._lock = threading.Lock()
        self.stream: CallerStream | None = None

    def read(self, tensor: torch.Tensor) -> Memory:
        if (memory := as_it_is(tensor)) is not None:
            return memory
        tensor = self._admit(tensor)
        return _memory(tensor if _is_flat(tensor) else _flat_like(tensor).copy_(tensor.detach()))

    def write(self, tensor: torch.Tensor, *, read: bool = False) -> Memory:
        if (memory := as_it_is(tensor)) is not None:
            return memory
        tensor = self._admit(tensor)
        if _is_flat(tensor):
            return _memory(tensor)
        flat = _flat_like(tensor)
        self.afterwards(lambda: _copy_back([(flat, tensor)]))
        return _memory(flat.copy_(tensor.detach()) if read else flat)

    def read_all(self, tensors: Sequence[torch.Tensor]) -> Memory:
        """The tensors, end to end."""
        tensors, joined = self._join(tensors)
        room = _memory(joined)
        if places := _places(room, tensors):
            for place, own in places:
                ctypes.memmove(place, own.address, own.nbytes)
        else:
            for part, tensor in _parts(joined, tensors):
                part.copy_(tensor.detach())
        return room

    def write_all(self, tensors: Sequence[torch.Tensor]) -> Memory:
        tensors, joined = self._join(tensors)
        room = _memory(joined)

        def deliver() -> None:
            if places := _places(room, tensors):
                for place, own in places:
                    ctypes.memmove(own.address, place, own.nbytes)
            else:
                _copy_back(_parts(joined, tensors))

        self.afterwards(deliver)
        return room

    def afterwards(self, step: Callable[[], object]) -> None:
        """Has `finish` run `step`."""
        self._steps.append(step)

    def finish(self) -> None:
        """Once the call has succeeded, puts its results where the caller expects them."""
        if self._steps:
            with self._lock:
                if self.stream is None:
                    self._run_steps()
                elif self._steps:
                    self.stream.run(self._run_steps)
                # Only now, so that no other thread takes the results for delivered.
                self._steps = []
        if self.stream is not None:
            self.stream.hand_over()

    def _run_steps(self) -> None:
        for step in self._steps:
            step()

    def _admit(self, tensor: torch.Tensor) -> torch.Tensor:
        if type(tensor) is not torch.Tensor and hasattr(tensor, "trigger_wait"):
            tensor = tensor.trigger_wait()  # It stands for the result of a functional collective.
        if tensor.layout is not torch.strided:
            raise RefusedError(f"this call takes no tensor with the layout {tensor.layout}")
        if tensor.is_cpu:
            return tensor
        if not tensor.is_cuda:
            raise RefusedError(f"Covey takes CPU and CUDA tensors, but one is on {tensor.device}")
        if self.stream is None:
            try:
                self.stream = CallerStream(self._comm, tensor.device)
            except RuntimeError as error:
                raise RefusedError(f"cannot use {tensor.device}: {error}") from error
        return tensor

    def _join(self, tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], torch.Tensor]:
        """One tensor for each rank, admitted, and new room for them all."""
        if len(tensors) != self._comm.size:
            raise RefusedError(f"the list has {len(tensors)} tensors for {self._comm.size} ranks")
        tensors = [self._admit(tensor) for tensor in tensors]
        if len(dtypes := {tensor.dtype for tensor in tensors}) > 1:
            raise RefusedError(f"the list mixes {' and '.join(sorted(map(str, dtypes)))}")
        return tensors, tensors[0].new_empty(sum(tensor.numel() for tensor in tensors))


def _places(room: Memory, tensors: Sequence[torch.Tensor]) -> list[tuple[int, Memory]]:
    """Each tensor's address in `room` and its own memory, or nothing unless all are ordinary.

    To copy those bytes takes a tenth of the time in which PyTorch makes a view and copies that.
    """
    places, place = [], room.address
    for own in map(as_it_is, tensors):
        if own is None:
            return []
        places.append((place, own))
        place += own.nbytes
    # A tensor may have been resized since the room was made.
    return places if place == room.address + room.nbytes else []


def _parts(joined: torch.Tensor, tensors: Sequence[torch.Tensor]) -> _Pairs:
    parts = joined.split([tensor.numel() for tensor in tensors])
    return [(part.view(tensor.shape), tensor) for part, tensor in zip(parts, tensors)]


def _copy_back(pairs: _Pairs) -> None:
    # Inference mode may write to tensors of either mode, and keeps autograd out.
    with torch.inference_mode():
        for staged, tensor in pairs:
            tensor.data.copy_(staged)


def _flat_like(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.new_empty(tensor.shape)
