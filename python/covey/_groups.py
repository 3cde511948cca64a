"""Communicators that are derived from another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, TypeVar

from . import _core
from ._caller import Caller

Group = TypeVar("Group")
MaybeGroup = TypeVar("MaybeGroup")

_NO_COLOR = -1


class Groups(Caller, Generic[Group, MaybeGroup]):
    """A derived communicator has its own tags and collectives, and may outlive its parent."""

    __slots__ = ()

    def split(self, color: int | None, key: int = 0) -> MaybeGroup:
        """A collective: the ranks that give one color get a Comm, ordered by `key`, then as here.

        With None for a color, a rank gets None.
        """
        return _core.split(self._handle, self._wrap, _NO_COLOR if color is None else color, key)

    def duplicate(self) -> Group:
        """A collective: a Comm of the same ranks in the same order."""
        return _core.duplicate(self._handle, self._wrap)

    def subgroup(self, ranks: Sequence[int]) -> Group:
        """The Comm of `ranks`, in that order. They alone call it, each with the same list."""
        return _core.subgroup(self._handle, self._wrap, ranks)
