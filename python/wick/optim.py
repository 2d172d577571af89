"""Optimizers with the arguments of torch.optim, and schedules for their rates.

For each f16 or bf16 parameter, an optimizer updates an f32 master and rounds that.
"""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, TypeAlias

from wick import _core
from wick._core import Tensor
from wick._core import _cosine_schedule as cosine_schedule
from wick._core import _linear_schedule as linear_schedule
from wick._core import _step_schedule as step_schedule
from wick._core import _warmup_schedule as warmup_schedule

__all__ = [
    "SGD",
    "AdamW",
    "Optimizer",
    "cosine_schedule",
    "linear_schedule",
    "step_schedule",
    "warmup_schedule",
]

Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


class Optimizer:
    """The options in `param_groups` may be changed between steps."""

    _kind: ClassVar[Any]

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self._native: Any = None
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or of dicts, but is a tensor")
        listed: list[Any] = list(params)
        if not listed:
            raise _core.Error(f"{type(self).__name__}: there are no parameters")
        for group in listed if isinstance(listed[0], Mapping) else [{"params": listed}]:
            self.add_param_group(group)

    def _options(self, group: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Options that it leaves out are the optimizer's own."""
        params = param_group["params"]
        params = [params] if isinstance(params, Tensor) else list(params)
        group = {**self.defaults, **param_group, "params": params}
        if self._native is None:
            self._native = self._kind(params, self._options(group))
        else:
            self._native.add_param_group(params, self._options(group))
        self.param_groups.append(group)

    def step(self, lr_scale: float = 1.0) -> None:
        """Updates each parameter that has a gradient, at its group's rate times `lr_scale`."""
        for index, group in enumerate(self.param_groups):
            self._native.set_options(self._options(group), index)
        self._native.step(lr_scale)

    def zero_grad(self, set_to_none: bool = True) -> None:
        if set_to_none:
            self._native.zero_grad()
            return
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.grad.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        """Such as "3.exp_avg" for the parameter at index 3. The options are not part of it."""
        return dict(self._native.state_dict())

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Changes nothing if it fails."""
        self._native.load_state_dict(dict(state_dict))


class SGD(Optimizer):
    _kind = _core._SGD

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        defaults = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay)
        super().__init__(params, {**defaults, "nesterov": nesterov})

    def _options(self, group: Mapping[str, Any]) -> _core._SGDOptions:
        names = "lr", "momentum", "dampening", "weight_decay", "nesterov"
        return _core._SGDOptions(*(group[name] for name in names))


class AdamW(Optimizer):
    """It is always fused, so `fused` is ignored. Without weight decay, it is Adam."""

    _kind = _core._AdamW

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay))

    def _options(self, group: Mapping[str, Any]) -> _core._AdamWOptions:
        beta1, beta2 = group["betas"]
        return _core._AdamWOptions(group["lr"], beta1, beta2, group["eps"], group["weight_decay"])
