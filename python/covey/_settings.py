"""The settings table, and the job's key."""

from __future__ import annotations

import datetime
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Union

from . import _core

Value = Union[str, float, bool, datetime.timedelta, "os.PathLike[str]", Sequence[str], None]
"""Of a setting. Text is read as in the environment, and None leaves it to the environment."""


class Setting(NamedTuple):
    """One row of the settings table."""

    name: str
    variable: str
    kind: str
    default: str
    meaning: str
    secret: bool


def settings() -> list[Setting]:
    """Every setting that `init` takes."""
    rows = map(_core.setting_at, itertools.count())
    return [Setting(*row) for row in iter(rows.__next__, None)]


def _as_text(value: Value) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if isinstance(value, (list, tuple)):
        return ",".join(value)
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def make_options(given: Mapping[str, Value]) -> object:
    options = _core.options_new()
    for name, value in given.items():
        if value is not None:
            _core.options_set(options, name, os.fsencode(_as_text(value)))
    return options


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
