"""The sizes that are measured, their names, and the three classes that have targets."""

from __future__ import annotations

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = (8, KIB, 16 * KIB, 256 * KIB, 4 * MIB, 64 * MIB)
LARGEST_SMALL, LARGEST_MEDIUM = KIB, 256 * KIB

Ratios = tuple[float, float, float]  # for small, medium and large messages


def size_label(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def ratio_for(size: int, ratios: Ratios) -> float:
    return ratios[(size > LARGEST_SMALL) + (size > LARGEST_MEDIUM)]
