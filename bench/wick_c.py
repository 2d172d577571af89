"""wick's C API for PyTorch tensors, through ctypes. include/wick/c_api.h describes the arguments.

wick = Library("build/dev/lib/libwick_c.so")
call = wick.attention(q, k, v, out, causal=True)
call()  # On PyTorch's current stream, as often as needed.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_uint32, c_void_p
from pathlib import Path
from typing import Any

import torch

CPU, CUDA = 1, 2
DTYPES = {
    torch.float32: 1,
    torch.float16: 2,
    torch.bfloat16: 3,
    torch.float8_e4m3fn: 4,
    torch.int32: 5,
    torch.bool: 6,
}


class WickError(RuntimeError):
    pass


class Descriptor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("device_type", c_int32),
        ("device_index", c_int32),
    )


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("causal", c_int32),
        ("scale", c_float),
        ("softcap", c_float),
        ("window_left", c_int64),
        ("window_right", c_int64),
        ("max_queries", c_int64),
        ("alibi_slopes", POINTER(Descriptor)),
        ("sinks", POINTER(Descriptor)),
        ("mask", POINTER(Descriptor)),
        ("q_descale", POINTER(Descriptor)),
        ("k_descale", POINTER(Descriptor)),
        ("v_descale", POINTER(Descriptor)),
        ("query_offsets", POINTER(Descriptor)),
        ("key_offsets", POINTER(Descriptor)),
        ("key_lengths", POINTER(Descriptor)),
        ("block_table", POINTER(Descriptor)),
    )


WarningHandler = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)
# wick keeps this function's address, so it lives as long as the module does.
PRINT_WARNING = WarningHandler(lambda text, _: print("wick:", text.decode(), file=sys.stderr))


def describe(x: torch.Tensor | None) -> Any:
    """A pointer to a descriptor, which keeps the tensor alive."""
    if x is None:
        return None
    if x.dtype not in DTYPES or not (x.is_cpu or x.is_cuda):
        raise WickError(f"wick takes no {x.dtype} tensor on {x.device}")
    sizes = c_int64 * x.dim()
    device = (CUDA, x.device.index) if x.is_cuda else (CPU, 0)
    descriptor = Descriptor(
        x.data_ptr(), DTYPES[x.dtype], x.dim(), sizes(*x.shape), sizes(*x.stride()), *device
    )
    descriptor.tensor = x
    return ctypes.pointer(descriptor)


class Library:
    """Each method prepares its arguments once, and returns the function that makes the call."""

    def __init__(self, path: Path | str) -> None:
        self._c = ctypes.CDLL(str(Path(path).resolve()))
        self._c.wick_last_error.restype = c_char_p
        self._check(self._c.wick_set_warning_handler(PRINT_WARNING, None))

    def attention(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        out: torch.Tensor,
        log_sum_exp: torch.Tensor | None = None,
        **options: Any,
    ) -> Callable[[], None]:
        return self._prepare(self._c.wick_attention, [q, k, v], options, [out, log_sum_exp])

    def attention_backward(
        self,
        q: torch.Tensor,
        k: torch.Tensor,
        v: torch.Tensor,
        out: torch.Tensor,
        log_sum_exp: torch.Tensor,
        grad_out: torch.Tensor,
        grad_q: torch.Tensor,
        grad_k: torch.Tensor,
        grad_v: torch.Tensor,
        **options: Any,
    ) -> Callable[[], None]:
        rest = [out, log_sum_exp, grad_out, grad_q, grad_k, grad_v]
        return self._prepare(self._c.wick_attention_backward, [q, k, v], options, rest)

    def _check(self, status: int) -> None:
        if status != 0:
            raise WickError(self._c.wick_last_error().decode(errors="replace"))

    def _options(self, values: dict[str, Any]) -> Any:
        options = Options()
        self._check(
            self._c.wick_attention_options_init(ctypes.byref(options), ctypes.sizeof(options))
        )
        for name, value in values.items():
            if not hasattr(Options, name):
                raise TypeError(f"attention has no option {name!r}")
            setattr(options, name, describe(value) if torch.is_tensor(value) else value)
        return ctypes.pointer(options)

    def _prepare(
        self,
        function: Callable[..., int],
        inputs: list[torch.Tensor],
        options: dict[str, Any],
        rest: list[torch.Tensor | None],
    ) -> Callable[[], None]:
        arguments = [*map(describe, inputs), self._options(options), *map(describe, rest)]
        device = inputs[0].device
        on_gpu = device.type == "cuda"

        def call() -> None:
            stream = torch.cuda.current_stream(device).cuda_stream if on_gpu else None
            self._check(function(*arguments, c_void_p(stream)))

        return call
