"""Lossy ways to send 32-bit floats."""

from __future__ import annotations

from typing import Protocol

from . import _core
from ._types import Array, DType


class Codec(Protocol):
    """A compressor of the program's own, which is given runs of at most 65,536 floats.

    Its methods run on any thread, and must be quick and not call Covey. If `encoded_bytes` or
    `encode` raises, the process ends.
    """

    name: str
    """The same on every rank."""

    def encoded_bytes(self, count: int) -> int:
        """The bytes that `count` floats become. It depends on nothing else."""

    def encode(self, values: memoryview[float]) -> Array:
        """That many bytes."""

    def decode(self, encoded: bytes, count: int) -> Array:
        """The `count` floats that `encoded`, which may be a peer's, stands for."""


class Compressor:
    """For `Comm.allreduce_compressed`. It holds no call's state, so calls may share it."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    @classmethod
    def top_k(cls, fraction: float) -> Compressor:
        """Keeps the `fraction` of the elements that are largest in magnitude."""
        return cls(_core.top_k(fraction))

    @classmethod
    def random_k(cls, fraction: float, seed: int = 0) -> Compressor:
        """Keeps that fraction, picked by `seed` and the call's number; it is not scaled up."""
        return cls(_core.random_k(fraction, seed))

    @classmethod
    def narrow(cls, wire: DType) -> Compressor:
        """Sends every element as F16, BF16, or I8 with a scale for each block."""
        return cls(_core.narrow(wire))

    @classmethod
    def custom(cls, codec: Codec) -> Compressor:
        """Compresses with `codec`."""

        def encode(values: bytes) -> Array:
            return codec.encode(memoryview(values).cast("f"))

        return cls(_core.custom(codec.name, (codec.encoded_bytes, encode, codec.decode)))
