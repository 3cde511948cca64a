"""Keys and certificates."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Union

from . import _core
from ._settings import Value, make_options

File = Union[str, "os.PathLike[str]"]


def generate_key() -> str:
    """A new random key."""
    return _core.key_generate()


def read_key(**settings: Value) -> str:
    """The key that `init` would use. Like `init`, it creates the per-user file if need be."""
    return _core.key_read(make_options(settings))


def key_path(**settings: Value) -> Path:
    """The `key_file` setting, else the per-user file."""
    return Path(_core.key_path(make_options(settings)))


def write_key(text: str, *, replace: bool = False, **settings: Value) -> None:
    """Stores a key in the key file. One that holds another key is an error unless `replace`."""
    _core.key_write(make_options(settings), text, replace)


def create_ca(path: File, name: str, *, days: int, replace: bool = False) -> None:
    """Makes a CA that is valid for `days`. An existing file is an error unless `replace`."""
    _core.ca_create(os.fsencode(path), name, days, replace)


def issue_certificate(
    ca: File, path: File, names: str | Sequence[str], *, days: int, replace: bool = False
) -> None:
    """Stores all that a member with those host names or addresses needs as its `cert_file`."""
    names = (names,) if isinstance(names, str) else tuple(names)
    _core.ca_issue(os.fsencode(ca), os.fsencode(path), names, days, replace)


def certificate_fact(path: File, fact: Literal["kind", "names", "issuer", "ca", "expires"]) -> str:
    """A fact about the first certificate in a file."""
    return _core.certificate_get(os.fsencode(path), fact)
