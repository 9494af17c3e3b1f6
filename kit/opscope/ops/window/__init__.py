"""Convolution and pooling."""

from ..reduce.table import global_pool
from .conv import CONV
from .pools import POOLS

OPS = (
    CONV,
    *POOLS,
    global_pool("global_average_pool", "reduce_mean", "The mean of each channel of each sample."),
    global_pool("global_max_pool", "reduce_max", "The largest element of each channel of each sample."),
)

__all__ = ["OPS"]
