"""The settings table, and Python's values for its rows."""

from __future__ import annotations

import datetime
import itertools
import os
from collections.abc import Mapping, Sequence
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
