"""What `import torch` runs, through the entry point torch.backends.

It stands outside covey.torch, which may be half imported at that moment, and leaves the backend
unread until a program asks for it.
"""

from __future__ import annotations

from typing import Any

NAME = "covey"


def _create(options: Any, _backend_options: object) -> object:
    from .torch._forming import create_group

    return create_group(options)


def register() -> None:
    """Makes "covey" a name that `init_process_group` and `new_group` take."""
    import torch.distributed as dist

    if dist.is_available() and NAME not in dist.Backend.backend_list:
        dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])
