"""What ops with several results give."""

from typing import NamedTuple

from wick._core import Tensor


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor
