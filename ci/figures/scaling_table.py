"""Prints the table of predicted times in docs/scaling.md. usage: python3 ci/figures/scaling_table.py FABCOLL"""

import json
import subprocess
import sys

LAYOUTS = ["4x32", "32x32", "128x32", "512x32", "4096x32", "131072x1"]
CALLS = {
    "barrier": ["0"],
    "allreduce": ["8", "1M", "64M"],
    "bcast": ["8", "1M", "64M"],
    "reduce": ["8", "1M", "64M"],
    "scan": ["8", "1M"],
    "allgather": ["8", "4K"],
    "gather": ["8", "4K"],
    "scatter": ["8", "4K"],
    "gatherv": ["64"],
    "reduce_scatter": ["8", "4K"],
    "alltoall": ["8", "4K"],
    "alltoallv": ["64"],
}


def cell(collective: str, size: str, layout: str) -> str:
    question = [collective, "--size", size, "--nodes", layout, "--network", "infiniband"]
    answer = json.loads(subprocess.check_output([sys.argv[1], "explain", *question, "--json"]))
    seconds = answer["chosen"]["seconds"]
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit} ({seconds / answer['lower_bound_seconds']:.1f})"


print("| Call | Size |", " | ".join(f"`{layout}`" for layout in LAYOUTS), "|")
print("|---" * (2 + len(LAYOUTS)) + "|")
for name, sizes in CALLS.items():
    for size in sizes:
        print(f"| {name} | {size} |", " | ".join(cell(name, size, layout) for layout in LAYOUTS), "|")
