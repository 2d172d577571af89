"""A minimalist machine-learning framework, with PyTorch's names and results."""

from math import inf as inf
from math import nan as nan
from math import pi as pi

from wick import _core
from wick import autograd as autograd
from wick import cuda as cuda
from wick import fast as fast
from wick import flash_attn as flash_attn
from wick import nn as nn
from wick import optim as optim
from wick._checkpoints import *
from wick._compositions import *
from wick._core import *
from wick._creation import *
from wick._generator import Generator as Generator
from wick._grad_mode import *
from wick._limits import *
from wick._lora import *
from wick._model import Model as Model
from wick._server import *
from wick.autograd import checkpoint as checkpoint

__version__ = _core._version

float16 = half = _core.dtype.float16
float32 = float = _core.dtype.float32
float64 = double = _core.dtype.float64
bfloat16 = _core.dtype.bfloat16
float8_e4m3fn = _core.dtype.float8_e4m3fn
int32 = int = _core.dtype.int32
int64 = long = _core.dtype.int64
uint8 = _core.dtype.uint8
bool = _core.dtype.bool
