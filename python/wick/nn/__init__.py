"""Modules and layers, with the names, arguments and initial values of torch.nn."""

from wick.nn import functional as functional
from wick.nn import init as init
from wick.nn import utils as utils
from wick.nn._activations import *
from wick.nn._containers import *
from wick.nn._convolutions import *
from wick.nn._layers import *
from wick.nn._losses import *
from wick.nn._module import *
from wick.nn._norms import *
from wick.nn._parameter import *
from wick.nn._pooling import *
from wick.nn._recurrent import *
from wick.nn._transformer import *
