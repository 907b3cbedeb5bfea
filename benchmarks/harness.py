"""What every benchmark shares: its arguments, the clock and the table."""

import argparse
import platform
import statistics
import time
import tracemalloc
from pathlib import Path

import joblib
from threadpoolctl import threadpool_info


def start(description, parts):
    """Run the parts named on the command line, or all. Each is a function of the data folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets; docs/benchmarks.md lists them")
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(by_name):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    print(describe_machine())
    for name in arguments.parts or by_name:
        print(f"\n## {name}\n", flush=True)
        by_name[name](arguments.data)


def describe_machine():
    info = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1].strip() for line in info.read_text().splitlines() if "model name" in line]
        if info.exists()
        else []
    )
    blas = {
        f"{pool['internal_api']} {pool.get('architecture')}" for pool in threadpool_info() if pool["user_api"] == "blas"
    }
    return f"{names[0] if names else platform.machine()}, {joblib.cpu_count()} cores, {', '.join(sorted(blas))}"


def timed(work):
    """The seconds that one call takes, and its result."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def race(contenders, repeats=5):
    """Median seconds of each named function. They take turns, after one call each to warm up."""
    seconds = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, work in contenders.items():
            time.sleep(0.15)  # the last contender's thread pool spins for a while
            seconds[name].append(timed(work)[0])
    return {name: statistics.median(values[1:]) for name, values in seconds.items()}


def peak_megabytes(work):
    """The most memory that NumPy and Python held at once for a call."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def header(*names):
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    """A line of a Markdown table. Floats keep three significant digits."""
    texts = (f"{float(f'{cell:.3g}'):g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
