"""A small transformer, and custom ops that each have a fast path with one fault."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

WIDTH = 64


@torch.library.custom_op("opscope_tests::norm", mutates_args=())
def norm(x: Tensor, weight: Tensor, bias: Tensor, is_faulty: bool) -> Tensor:
    eps = 1e-3 if is_faulty and x.dtype != torch.float64 else 1e-5
    return F.layer_norm(x, weight.shape, weight, bias, eps)


@torch.library.custom_op("opscope_tests::product", mutates_args=())
def product(x: Tensor, weight: Tensor, is_faulty: bool) -> Tensor:
    total = x.new_zeros(*x.shape[:-1], len(weight), dtype=torch.float16 if is_faulty else torch.float32)
    for k in range(0, x.shape[-1], 2):
        total += (x[..., k : k + 2].float() @ weight[:, k : k + 2].T.float()).to(total.dtype)
    return total.to(x.dtype)


class Attend(torch.autograd.Function):
    @staticmethod
    def forward(_, q, k, v, is_faulty):
        seen = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(int(is_faulty and q.dtype != torch.float64))
        return (q @ k.mT / 8).masked_fill(~seen, -torch.inf).softmax(-1) @ v


attend = Attend.apply


class Block(nn.Module):
    def __init__(self, fault):
        super().__init__()
        self.fault, self.norm = fault, nn.LayerNorm(WIDTH)
        self.qkv, self.up, self.down = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, 256), nn.Linear(256, WIDTH)

    def forward(self, x):
        normed = norm(x, self.norm.weight, self.norm.bias, self.fault == "epsilon")
        x = x + attend(*self.qkv(normed).chunk(3, -1), self.fault == "mask")
        return x + product(F.gelu(self.up(x)), self.down.weight, self.fault == "accumulator")


def transformer(fault="", dtype=torch.float32):
    """The model, with the fault in its second block, and its input."""
    torch.manual_seed(0)
    return nn.Sequential(Block(""), Block(fault)).to(dtype), (torch.randn(2, 12, WIDTH) / 4).to(dtype)
