"""An exception for each status of covey.h."""

from __future__ import annotations


class Error(RuntimeError):
    """A call failed. Its text gives the cause as a sentence."""

    ranks: tuple[int, ...] = ()
    """The ranks at fault, by their numbers in the world communicator."""

    @property
    def rank(self) -> int | None:
        """The first of `ranks`, which the text names; None if no rank is at fault."""
        return self.ranks[0] if self.ranks else None


class ArgumentError(Error, ValueError, TypeError):
    """An argument is wrong, or the call may not be made here."""


class ConfigError(Error, ValueError):
    """A setting is wrong, or differs between ranks."""


class AuthError(Error):
    """A peer holds another key."""


class TimedOutError(Error):
    """`timeout` or `late_timeout` ran out."""


class PeerLostError(Error):
    """A rank that the call needs has died, frozen or left."""


class MismatchError(Error):
    """Ranks made different collective calls."""


class TruncatedError(Error):
    """A message was longer than the array that received it."""


class AbortedError(Error):
    """It was cancelled, or its communicator aborted or closed."""


class NoQuorumError(Error):
    """Too few ranks are in touch to go on. The call may be made again."""


class EvictedError(Error):
    """The other ranks have given this one up."""


class ResourceError(Error):
    """Memory, descriptors or one of Covey's limits ran out."""


class SystemFailureError(Error):
    """The operating system or a callback failed."""


class RemoteError(Error):
    """A remote call or access was refused, or its handler failed."""


class Left(Exception):
    """No failure, and so not an Error: this rank has been let go, as was asked."""


_BY_STATUS: dict[int, type[Exception]] = {
    1: ArgumentError,
    2: ConfigError,
    3: AuthError,
    4: TimedOutError,
    5: PeerLostError,
    6: MismatchError,
    7: TruncatedError,
    8: AbortedError,
    9: NoQuorumError,
    10: EvictedError,
    11: ResourceError,
    12: SystemFailureError,
    13: RemoteError,
    14: Left,
}


def error_for(status: int, text: str, rank: int) -> Exception:
    """Called by the extension module. A negative `rank` blames nobody."""
    error = _BY_STATUS.get(status, Error)(text)
    if rank >= 0 and isinstance(error, Error):
        error.ranks = (rank,)
    return error
