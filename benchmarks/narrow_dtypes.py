"""What float16 and bfloat16 cost beside float32. tinygrad has no bfloat16 on WebGPU, so float32 is the yardstick."""

import statistics
from dataclasses import replace

from overheads import ratio
from workloads import WORKLOADS, resident


def main() -> bool:
    print(f"\n{'Time over that in float32':<44}float16 bfloat16")
    found = []
    for workload in WORKLOADS[::2]:
        with resident(workload.call(), "auto") as wide:
            for dtype in ("float16", "bfloat16"):
                with resident(replace(workload, dtype=dtype).call(), "auto") as narrow:
                    found.append(ratio(narrow.run, wide.run, 7))
        print(f"{workload.label:<44}{found[-2]:7.2f}{found[-1]:9.2f}")
    means = [statistics.geometric_mean(found[start::2]) for start in (0, 1)]
    print(f"{'Geometric mean':<44}{means[0]:7.2f}{means[1]:9.2f}")
    return True
