"""Covey in PyTorch: a torch.distributed backend, elastic training, and hooks for DDP.

`torch.distributed.init_process_group("covey")` needs no import of this package.
"""

from ..torch_entry import register
from ._elastic import Elastic
from ._group import ProcessGroup
from ._hooks import CompressionState, compression_hook

__all__ = ["CompressionState", "Elastic", "ProcessGroup", "compression_hook"]

register()
