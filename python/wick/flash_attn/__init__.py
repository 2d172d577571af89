"""wick's attention on PyTorch tensors, with the arguments of the flash-attn package.

PyTorch is imported when one of the functions is first asked for.
"""

import importlib
from typing import TYPE_CHECKING

__all__ = ["flash_attn_func", "flash_attn_varlen_func", "flash_attn_with_kvcache"]

if TYPE_CHECKING:
    from wick.flash_attn._functions import (
        flash_attn_func,
        flash_attn_varlen_func,
        flash_attn_with_kvcache,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}._functions"), name)
        return globals()[name]
