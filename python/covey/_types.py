"""The constants of covey.h, and the names that annotations use."""

from enum import IntEnum
from typing import Any, Final

Array = Any
"""Whatever has the buffer protocol or DLPack, and is contiguous in C order; or a Memory."""

ANY_PEER: Final = -1
NO_PEER: Final = -2
ANY_TAG: Final = 2**64 - 1
TAG_MAX: Final = 2**64 - 2


class DType(IntEnum):
    """The types that Covey can reduce. An array's own type selects one."""

    BOOL = 0
    I8 = 1
    I16 = 2
    I32 = 3
    I64 = 4
    U8 = 5
    U16 = 6
    U32 = 7
    U64 = 8
    F16 = 9
    BF16 = 10
    F32 = 11
    F64 = 12
    C64 = 13

    @property
    def itemsize(self) -> int:
        """The bytes in an element."""
        return 1 if self is DType.BOOL else int(self.name.lstrip("BCFIU")) // 8


class Op(IntEnum):
    """The built-in reductions. `Comm.define_op` gives more."""

    SUM = 0
    PROD = 1
    MIN = 2
    MAX = 3
    AVG = 4
    BAND = 5
    BOR = 6
    BXOR = 7


class Priority(IntEnum):
    """Of a send: its data goes before all of a lower priority to that peer."""

    LOW = -1
    NORMAL = 0
    HIGH = 1


class Health(IntEnum):
    """Of a rank. SUSPECT means that this rank cannot reach it, but the job has no verdict."""

    ALIVE = 0
    SUSPECT = 1
    LEFT = 2
    LOST = 3


class ChangeKind(IntEnum):
    """The first three come in the same order on every member; the last two are about this rank."""

    LOST = 0
    LEFT = 1
    JOINED = 2
    WORLD = 3
    NO_QUORUM = 4
    EVICTED = 5
