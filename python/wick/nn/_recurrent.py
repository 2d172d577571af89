"""Recurrent layers, which run in C++."""

from typing import ClassVar

from wick import _core
from wick._core import Tensor
from wick._creation import Device
from wick.nn._module import Module
from wick.nn._parameter import draw_initial_values, empty_parameter

__all__ = ["GRU", "LSTM"]


class _Recurrent(Module):
    _cell: ClassVar[_core._Cell]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        device: Device = None,
        dtype: _core.dtype | None = None,
    ) -> None:
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, dropout
        self.bidirectional = bidirectional
        shapes = _core._recurrent_shapes(self._cell, input_size, hidden_size, self._options())
        self._names = [name for name, _ in shapes]
        for name, shape in shapes:
            setattr(self, name, empty_parameter(shape, device, dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        draw_initial_values(self.parameters(), self.hidden_size)

    def _options(self) -> _core._RecurrentOptions:
        return _core._RecurrentOptions(
            self.num_layers, self.bias, self.batch_first, self.dropout, self.bidirectional
        )

    def _run(self, input: Tensor, *state: Tensor | None) -> list[Tensor]:
        weights = [getattr(self, name) for name in self._names]
        return _core._run_recurrent(
            self._cell, input, state, weights, self._options(), self.training
        )


class LSTM(_Recurrent):
    _cell = _core._Cell.lstm

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        h_0, c_0 = (None, None) if hx is None else hx
        output, h, c = self._run(input, h_0, c_0)
        return output, (h, c)


class GRU(_Recurrent):
    _cell = _core._Cell.gru

    def forward(self, input: Tensor, hx: Tensor | None = None) -> tuple[Tensor, Tensor]:
        output, h = self._run(input, hx)
        return output, h
