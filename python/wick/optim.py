"""Optimizers with the arguments of torch.optim, and schedules for their rates.

For each f16 or bf16 parameter, an optimizer updates an f32 master and rounds that.
"""

import math
import numbers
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
    "Adam",
    "AdamW",
    "Optimizer",
    "cosine_schedule",
    "linear_schedule",
    "step_schedule",
    "warmup_schedule",
]

Params: TypeAlias = Iterable[Tensor] | Iterable[Mapping[str, Any]]


def _numbers_in(group: Mapping[str, Any]) -> dict[str, float]:
    """What a state keeps of a group's own keys, such as a schedule's "initial_lr"."""
    return {
        name: value if isinstance(value, int) else float(value)
        for name, value in group.items()
        if isinstance(name, str) and name.isidentifier()
        if isinstance(value, numbers.Real) and not math.isnan(value)
    }


class Optimizer:
    """The options in `param_groups` may be changed between steps."""

    _kind: ClassVar[Any]

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        self._native: Any = None
        self._members: list[tuple[Tensor, ...]] = []
        if isinstance(params, Tensor):
            raise TypeError("params must be an iterable of tensors or of dicts, but is a tensor")
        listed: list[Any] = list(params)
        if not listed:
            raise _core.Error(f"{type(self).__name__}: there are no parameters")
        for group in listed if isinstance(listed[0], Mapping) else [{"params": listed}]:
            self.add_param_group(group)

    def _options(self, group: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def _check(self, group: Mapping[str, Any]) -> None:
        """A group may hold keys of the user's own, but none that would change PyTorch's steps."""
        for name in ("amsgrad", "maximize"):
            if group.get(name):
                raise NotImplementedError(f"{type(self).__name__}: {name} is not supported")
        for name in self.defaults:
            if isinstance(group[name], str):
                raise TypeError(f"{name} must be a number, but is the string {group[name]!r}")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Options that it leaves out are the optimizer's own."""
        params = param_group["params"]
        params = [params] if isinstance(params, Tensor) else list(params)
        group = {**self.defaults, **param_group, "params": params}
        for x in params:
            if not isinstance(x, Tensor):
                raise TypeError(f"params must hold tensors, but holds a {type(x).__name__}")
        self._check(group)
        if self._native is None:
            self._native = self._kind(params, self._options(group))
        else:
            self._native.add_param_group(params, self._options(group))
        self.param_groups.append(group)
        self._members.append(tuple(params))

    def _send_options(self, op: str) -> None:
        listed = [[id(x) for x in group["params"]] for group in self.param_groups]
        if listed != [[id(x) for x in params] for params in self._members]:
            raise _core.Error(f"{op}: the groups' parameters were changed; use add_param_group")
        for index, group in enumerate(self.param_groups):
            self._check(group)
            self._native.set_options(self._options(group), index)

    def _send_groups(self, op: str) -> None:
        """Brings C++ up to date with `param_groups`, before it saves or loads."""
        self._send_options(op)
        for index, group in enumerate(self.param_groups):
            own = {name: value for name, value in group.items() if name not in self.defaults}
            self._native.set_extras(_numbers_in(own), index)

    def _receive_groups(self) -> None:
        for index, group in enumerate(self.param_groups):
            options, extras = self._native.options_and_extras(index)
            if "betas" in self.defaults:
                options["betas"] = options.pop("beta1"), options.pop("beta2")
            group.update(extras | options)

    def step(self, lr_scale: float = 1.0) -> None:
        """Updates each parameter that has a gradient, at its group's rate times `lr_scale`."""
        # A tensor is most likely the loss, and would pass for a number.
        if not isinstance(lr_scale, int | float | numbers.Real):
            given = "function" if callable(lr_scale) else type(lr_scale).__name__
            raise TypeError(f"step: expected a factor for the rate, but got a {given}")
        self._send_options("step")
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
        """Such as "3.exp_avg" for the parameter at index 3, and "3.lr" for its group's."""
        self._send_groups("state_dict")
        return dict(self._native.state_dict())

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Sets `param_groups` too. Changes nothing if it fails."""
        if "param_groups" in state_dict:
            raise _core.Error("load_state_dict: the state is PyTorch's, which wick cannot read")
        self._send_groups("load_state_dict")
        self._native.load_state_dict(dict(state_dict))
        self._receive_groups()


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
    """It is always fused, so `fused` is ignored."""

    _kind = _core._AdamW
    _is_decoupled = True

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
        defaults = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)
        super().__init__(params, {**defaults, "decoupled_weight_decay": self._is_decoupled})

    def _options(self, group: Mapping[str, Any]) -> _core._AdamWOptions:
        beta1, beta2 = group["betas"]
        rest = group["eps"], group["weight_decay"], group["decoupled_weight_decay"]
        return _core._AdamWOptions(group["lr"], beta1, beta2, *rest)


class Adam(AdamW):
    """Unlike AdamW's, its weight decay is part of the gradient."""

    _is_decoupled = False

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)
