"""What tracing distilgpt2 on 128 tokens costs. It needs `transformers`, downloads 350 MB, and runs on Linux only."""

import copy
import sys
from pathlib import Path

import torch
import transformers
from memory import mebibytes
from overheads import ratio, show

import opscope

NAME = "distilbert/distilgpt2"


def main() -> bool:
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()
    text = Path(__file__).parents[1].joinpath("README.md").read_text(encoding="utf-8")[:2000]
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(text, return_tensors="pt").input_ids[:, :128]
    size = sum(x.nbytes for x in model.parameters()) / 2**20
    with torch.no_grad():
        model(tokens)  # It pages the weights in.
        before = mebibytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # The peak starts anew.
        assert opscope.trace(model, tokens)
        memory = (mebibytes("VmHWM") - before + size) / size
        wide = copy.deepcopy(model).double()
        time = ratio(lambda: opscope.trace(model, tokens), lambda: wide(tokens), 3)
    is_small = show("A trace's peak memory, the model included, over the float32 model's", memory, at_most=4)
    return show("A trace's time over a float64 forward pass", time, at_most=40) and is_small


if __name__ == "__main__":
    sys.exit(not main())
