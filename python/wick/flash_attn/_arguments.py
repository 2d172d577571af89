"""Checks that name flash-attn's arguments."""

from typing import NoReturn

import torch

from wick import _core
from wick.flash_attn._kernels import Scores, is_recorded

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
MAX_GRADIENT_DIM = 256


class Call:
    """One call of a function. Every tensor is on q's device."""

    def __init__(self, function: str, q: torch.Tensor, rank: int) -> None:
        self.function = function
        self.q = q
        self.tensor("q", q, (None,) * rank, FLOATS)
        if not (q.is_cpu or q.is_cuda):
            self.reject("q", "be on a CPU or a CUDA GPU", f"is on {q.device}")
        if q.shape[-1] == 0:
            self.reject("q", "have a head dim above 0", f"is {list(q.shape)}")

    def reject(self, name: str, requirement: str, finding: str) -> NoReturn:
        raise _core.Error(f"{self.function}: {name} must {requirement}, but {finding}")

    def refuse(self, name: str, reason: str) -> NoReturn:
        raise NotImplementedError(f"{self.function}: {name} is not supported: {reason}")

    def tensor(
        self,
        name: str,
        x: torch.Tensor,
        shape: tuple[int | None, ...],
        dtypes: tuple[torch.dtype, ...] = (),
    ) -> torch.Tensor:
        """None in `shape` is any size. The dtype is q's unless others are given."""
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"{self.function}: {name} must be a PyTorch tensor, but is {type(x)}")
        if x.dtype not in (dtypes := dtypes or (self.q.dtype,)):
            self.reject(name, f"be {' or '.join(map(str, dtypes))}", f"is {x.dtype}")
        if x.device != self.q.device:
            self.reject(name, f"be on {self.q.device} like q", f"is on {x.device}")
        if x.ndim != len(shape) or any(
            n not in (None, m) for n, m in zip(shape, x.shape, strict=True)
        ):
            expected = ", ".join("*" if n is None else str(n) for n in shape)
            self.reject(name, f"be [{expected}]", f"is {list(x.shape)}")
        return x

    def integers(self, name: str, x: torch.Tensor, *shape: int | None) -> torch.Tensor:
        return self.tensor(name, x, shape, (torch.int32,)).contiguous()

    def keys_and_values(
        self, names: tuple[str, str], k: torch.Tensor, v: torch.Tensor, *leading: int | None
    ) -> None:
        self.tensor(names[0], k, (*leading, None, self.q.shape[-1]))
        self.tensor(names[1], v, (*k.shape[:-1], None))
        if is_recorded(self.q, k, v) and max(k.shape[-1], v.shape[-1]) > MAX_GRADIENT_DIM:
            self.refuse(f"a head dim above {MAX_GRADIENT_DIM}", "q, k or v requires a gradient")

    def slopes(self, slopes: torch.Tensor | None) -> torch.Tensor | None:
        if slopes is None:
            return None
        shape = (None, self.q.shape[-2]) if getattr(slopes, "ndim", 1) == 2 else (self.q.shape[-2],)
        self.tensor("alibi_slopes", slopes, shape, (torch.float32,))
        if is_recorded(slopes):
            self.refuse("a gradient for alibi_slopes", "detach them")
        return slopes

    def training(
        self, dropout_p: float, deterministic: bool, k: torch.Tensor, v: torch.Tensor
    ) -> None:
        if dropout_p != 0:
            self.refuse("dropout_p", f"it must be 0, but is {dropout_p}")
        if deterministic and self.q.is_cuda and is_recorded(self.q, k, v):
            self.refuse("deterministic", "a GPU adds the parts of a gradient in any order")

    def scores(
        self,
        softmax_scale: float | None,
        causal: bool,
        window_size: tuple[int, int],
        softcap: float,
    ) -> Scores:
        if len(window_size) != 2:
            self.reject("window_size", "be (left, right)", f"is {window_size}")
        left, right = (max(reach, -1) for reach in window_size)
        scale = self.q.shape[-1] ** -0.5 if softmax_scale is None else softmax_scale
        return Scores(float(scale), bool(causal), left, right, max(float(softcap), 0))
