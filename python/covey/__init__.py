"""Collectives, messages and remote calls between the processes of one job.

    import covey, numpy

    with covey.init() as world:
        total = numpy.full(4, world.rank, dtype=numpy.float32)
        world.allreduce(total)

Run that with `covey run -n 4 -- python script.py`. Any array with the buffer protocol or DLPack
will do, and none is copied.
"""

from ._comm import Comm, Starter
from ._compressor import Codec, Compressor
from ._core import Envelope, Memory, Message
from ._core import version as __version__
from ._errors import (
    AbortedError,
    ArgumentError,
    AuthError,
    ConfigError,
    Error,
    EvictedError,
    Left,
    MismatchError,
    NoQuorumError,
    PeerLostError,
    RemoteError,
    ResourceError,
    SystemFailureError,
    TimedOutError,
    TruncatedError,
)
from ._hardware import RdmaDevice, rdma_available, rdma_devices, set_stream
from ._init import Seed, init, init_local
from ._inspection import (
    Counters,
    Inspection,
    LinkCounters,
    RankReport,
    RankState,
    inspect,
    instruction_set,
)
from ._job import Call, Change
from ._keys import (
    certificate_fact,
    create_ca,
    generate_key,
    issue_certificate,
    key_path,
    read_key,
    write_key,
)
from ._paths import mpi_library
from ._remote import Remote
from ._request import Request, wait_all, wait_any
from ._settings import Setting, settings
from ._types import (
    ANY_PEER,
    ANY_TAG,
    NO_PEER,
    TAG_MAX,
    Array,
    ChangeKind,
    DType,
    Health,
    Op,
    Priority,
)

__all__ = [
    "ANY_PEER",
    "ANY_TAG",
    "NO_PEER",
    "TAG_MAX",
    "AbortedError",
    "ArgumentError",
    "Array",
    "AuthError",
    "Call",
    "Change",
    "ChangeKind",
    "Codec",
    "Comm",
    "Compressor",
    "ConfigError",
    "Counters",
    "DType",
    "Envelope",
    "Error",
    "EvictedError",
    "Health",
    "Inspection",
    "Left",
    "LinkCounters",
    "Memory",
    "Message",
    "MismatchError",
    "NoQuorumError",
    "Op",
    "PeerLostError",
    "Priority",
    "RankReport",
    "RankState",
    "RdmaDevice",
    "Remote",
    "RemoteError",
    "Request",
    "ResourceError",
    "Seed",
    "Setting",
    "Starter",
    "SystemFailureError",
    "TimedOutError",
    "TruncatedError",
    "__version__",
    "certificate_fact",
    "create_ca",
    "generate_key",
    "init",
    "init_local",
    "inspect",
    "instruction_set",
    "issue_certificate",
    "key_path",
    "mpi_library",
    "rdma_available",
    "rdma_devices",
    "read_key",
    "set_stream",
    "settings",
    "wait_all",
    "wait_any",
    "write_key",
]
