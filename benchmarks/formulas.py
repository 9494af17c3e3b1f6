"""Common formulas as users write them. They sum along the last axis only, so that a kernel can take their sums over."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-5


def softmax(x: Tensor) -> Tensor:
    e = (x - x.amax(-1, True)).exp()
    return e / e.sum(-1, True)


def log_softmax(x: Tensor) -> Tensor:
    shifted = x - x.amax(-1, True)
    return shifted - shifted.exp().sum(-1, True).log()


def log_sum_exp(x: Tensor) -> Tensor:
    top = x.amax(-1, True)
    return top + (x - top).exp().sum(-1, True).log()


def variance(x: Tensor) -> Tensor:
    return (x - x.mean(-1, True)).square().mean(-1, True)


def layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return (x - x.mean(-1, True)) * (variance(x) + EPSILON).rsqrt() * w + b


def rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return x * ((x * x).mean(-1, True) + EPSILON).rsqrt() * w


def torch_layer_norm(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return F.layer_norm(x, w.shape, w, b, EPSILON)


def torch_rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return F.rms_norm(x, w.shape, w, EPSILON)


def linear(a: Any, b: Any) -> Any:
    return a @ b


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scores = q @ k.mT / q.shape[-1] ** 0.5
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return softmax(scores.masked_fill(future, -math.inf)) @ v


def torch_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    opened = x @ gate
    return (opened * opened.sigmoid() * (x @ up)) @ down


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -log_softmax(logits).gather(-1, labels)


def numpy_softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def numpy_rms_norm(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + EPSILON) * w


def numpy_variance(x: np.ndarray) -> np.ndarray:
    return x.var(-1, keepdims=True)


def numpy_gated_sum(x: np.ndarray, gate: np.ndarray) -> np.ndarray:
    return np.cumsum(x * np.tanh(gate), -1)
