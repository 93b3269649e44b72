"""Compares `fabcoll explain` with `fabcoll-bench sweep` on capped test hosts. See ci/checks/model."""

import itertools
import json
import math
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

# The processor is fitted on two ranks with a core each and no cap, and the link on a capped layout.
PAIR = "1+1"
FITTED_ON = "2+1+1"
JUDGED_ON = ["1+1+1+1+1+1", "2+2+2+2", "3+2+1", "1+1+1+1+1", "3+3+1+1"]
SIZES = ["1M", "8M"]
CALLS = list(itertools.product(["allreduce", "bcast", "reduce"], SIZES))
# The cap of ci/hosts/testbed.
LINK_BYTES_PER_SECOND = 125e6
LINK_BURST = 96 << 10
# One factor scales each list. Between test hosts, latency is the kernel's work too.
PROCESSOR_TIMES = ["step", "message_overhead", "latency", "context_switch"]
PROCESSOR_RATES = ["copy_bandwidth", "memory_bandwidth", "reduce_bandwidth", "injection_bandwidth"]
# The selected algorithm's simulated time may be off by this share, and no other may beat it by more.
# Algorithms whose measured times are further apart are a distinct pair.
TOLERANCE = 0.15
# Its closed form only approximates the simulator.
COST_TOLERANCE = 0.2
# How TCP shares a link among flows varies from run to run. So on each layout, these shares of the
# algorithms must be simulated within the tolerance, and of distinct pairs in the right order.
LEAST_WITHIN = 0.8
LEAST_IN_ORDER = 0.95
# Noise only adds time, so each algorithm's best median of this many jobs counts, or of twice as many
# if the selected one misses.
JOBS = 2
# Algorithms that are predicted to be this many times slower than the best are not timed.
HOPELESS = 3

programs, profile, scratch = map(Path, sys.argv[1:4])


class Prediction(NamedTuple):
    """In seconds."""

    cost: float
    simulated: float


def bench(layout: str, *arguments: str | Path) -> None:
    hosts = str(layout.count("+") + 1)
    cap = [] if layout == PAIR else ["--rate", f"{8 * LINK_BYTES_PER_SECOND:.0f}bit"]
    testbed = ["ci/hosts/testbed", "--hosts", hosts, *cap, "--"]
    launcher = ["ci/hosts/peer-run", "mpich4", hosts, layout]
    command: list[str | Path] = [*testbed, *launcher, programs / "fabcoll-bench", *arguments]
    subprocess.run(command, check=True, timeout=300, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)


def explain(layout: str, collective: str, size: str, *options: str) -> Any:
    # A job replaces the profile's figure by its own, and all test hosts share this machine's cores.
    crowding = max(1.0, sum(map(int, layout.split("+"))) / len(os.sched_getaffinity(0)))
    adjusted = scratch / "adjusted.toml"
    adjusted.write_text(re.sub("ranks_per_core = .*", f"ranks_per_core = {crowding}", profile.read_text()))
    command = [str(programs / "fabcoll"), "explain", collective, "--size", size, "--nodes", layout, "--json", *options]
    return json.loads(subprocess.check_output(command, env={**os.environ, "FABCOLL_PROFILE": str(adjusted)}))


def predict_one(layout: str, collective: str, size: str, algorithm: str) -> Prediction:
    answer = explain(layout, collective, size, "--algorithm", algorithm, "--trace", os.devnull)
    return Prediction(answer["chosen"]["seconds"], answer["simulated_seconds"])


def predict(layout: str, collective: str, size: str) -> dict[str, Prediction]:
    """Each algorithm with its best parameter, the selected one first."""
    candidates = explain(layout, collective, size)["candidates"]
    families: dict[str, str] = {}
    for candidate in candidates:
        if candidate["seconds"] < HOPELESS * candidates[0]["seconds"]:
            families.setdefault(candidate["algorithm"].split("(")[0], candidate["algorithm"])
    return {name: predict_one(layout, collective, size, name) for name in families.values()}


def measure(layout: str, collective: str, size: str, algorithms: Iterable[str]) -> dict[str, float]:
    results = scratch / "sweep.json"
    forcing = ["--profile", str(profile), "--algorithms", ",".join(algorithms)]
    best: dict[str, float] = {}
    for _ in range(JOBS):
        bench(layout, "sweep", collective, "--sizes", size, *forcing, "--samples", "5", "--time", "30ms", "--json", results)
        [point] = json.loads(results.read_text())["points"]
        for run in point["baselines"]:
            if run["kind"] == "forced":
                best[run["name"]] = min(run["median_us"] / 1e6, best.get(run["name"], math.inf))
    return best


def distinct_pairs(measured: dict[str, float]) -> list[tuple[str, str]]:
    """The pairs whose first is clearly faster."""
    return [(a, b) for a, b in itertools.permutations(measured, 2) if measured[b] > (1 + TOLERANCE) * measured[a]]


def faults_of(predicted: dict[str, Prediction], measured: dict[str, float]) -> list[str]:
    """What is wrong about the selected algorithm."""
    selected = next(iter(predicted))
    real = measured[selected]
    faults = [
        f"the {kind} time of {selected} is off by {seconds / real - 1:+.0%}"
        for kind, seconds, tolerance in zip(["closed-form", "simulated"], predicted[selected], [COST_TOLERANCE, TOLERANCE])
        if abs(seconds / real - 1) > tolerance
    ]
    winners = [faster for faster, slower in distinct_pairs(measured) if slower == selected]
    return faults + [f"{selected} is selected, but takes {real / measured[name]:.2f}x as long as {name}" for name in winners]


def judge(layout: str) -> list[str]:
    """Prints the comparison, and returns what is wrong."""
    faults = []
    errors: dict[str, list[float]] = {kind: [] for kind in Prediction._fields}
    in_order: dict[str, list[bool]] = {kind: [] for kind in Prediction._fields}
    for collective, size in CALLS:
        call = f"{layout} {collective} {size}"
        predicted = predict(layout, collective, size)
        measured = measure(layout, collective, size, predicted)
        if faults_of(predicted, measured):
            again = measure(layout, collective, size, predicted)
            measured = {name: min(seconds, again[name]) for name, seconds in measured.items()}
        faults += [f"{call}: {fault}" for fault in faults_of(predicted, measured)]
        for name, prediction in predicted.items():
            shares = "".join(f"{seconds / measured[name] - 1:+10.0%}" for seconds in prediction)
            print(f"{call:27} {name:26} {measured[name] * 1e3:7.1f} ms{shares}", flush=True)
        for kind in Prediction._fields:
            times = {name: getattr(prediction, kind) for name, prediction in predicted.items()}
            errors[kind] += [abs(times[name] / measured[name] - 1) for name in times]
            in_order[kind] += [times[faster] < times[slower] for faster, slower in distinct_pairs(measured)]
    for kind in Prediction._fields:
        within = sum(error <= TOLERANCE for error in errors[kind])
        print(
            f"{layout} {kind}: {within} of {len(errors[kind])} within {TOLERANCE:.0%},",
            f"median error {statistics.median(errors[kind]):.0%}, worst {max(errors[kind]):.0%};",
            f"{sum(in_order[kind])} of {len(in_order[kind])} distinct pairs in the right order",
        )
    if statistics.fmean(error <= TOLERANCE for error in errors["simulated"]) < LEAST_WITHIN:
        faults.append(f"{layout}: too many simulated times are off")
    if statistics.fmean(in_order["simulated"]) < LEAST_IN_ORDER:
        faults.append(f"{layout}: too many pairs are simulated in the wrong order")
    return faults


def slowdown(layout: str, collective: str, size: str, algorithm: str) -> float:
    """The measured time over the simulated one."""
    measured = measure(layout, collective, size, [algorithm])[algorithm]
    return measured / predict_one(layout, collective, size, algorithm).simulated


def fit() -> None:
    """Writes the built-in TCP model as a profile, with the speeds of the processor and the link fitted."""
    question = [str(programs / "fabcoll"), "explain", "barrier", "--nodes", "1", "--network", "tcp", "--json"]
    model = json.loads(subprocess.check_output(question))["model"]

    def update(changes: dict[str, float]) -> None:
        model.update(changes)
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in model.items()]
        profile.write_text("version = 1\n[model]\n" + "".join(lines))

    update({"link_bandwidth": 1e15})
    per_message = slowdown(PAIR, "allreduce", "8", "exchange(2)")
    update({name: model[name] * per_message for name in PROCESSOR_TIMES})
    per_byte = slowdown(PAIR, "allreduce", "1M", "ring")
    update({name: model[name] / per_byte for name in PROCESSOR_RATES})

    # A chain gives each link one flow, so contention plays no part in it.
    update({"link_bandwidth": LINK_BYTES_PER_SECOND, "link_burst": LINK_BURST})
    update({"link_bandwidth": LINK_BYTES_PER_SECOND / slowdown(FITTED_ON, "bcast", "8M", "chain(1)")})
    print(
        f"fitted: {per_message:.2f}x the built-in processor time for a message, {per_byte:.2f}x for a byte,",
        f"and a link of {model['link_bandwidth'] / 1e6:.0f} MB/s",
    )


if not profile.exists():
    fit()
print(f"{'layout and call':27} {'algorithm':26}   measured      cost simulated")
sys.exit("\n".join(fault for layout in sys.argv[4:] or JUDGED_ON for fault in judge(layout)) or None)
