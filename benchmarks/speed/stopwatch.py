"""Warm wall-clock timings, for our environment and the peers'."""

import statistics
import time


def clock(name, call, seconds=1.5):
    """Print `name`, a tab and the median seconds of `call` after a first run. Returns what it gave."""
    result, times = call(), []
    while (sum(times) < seconds and len(times) < 25) or len(times) < 3:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    print(f"{name}\t{statistics.median(times):.4f}", flush=True)
    return result
