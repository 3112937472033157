"""Warm timings, for our environment and the peers'."""

import statistics
import time


def clock(name, call, seconds=1.5, warm=False):
    """Print the median processor time of `call`, after one run unless it is `warm`. Returns what it gave."""
    result, times = None if warm else call(), []
    while sum(times) < seconds and len(times) < 25:
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    print(f"{name}: {1000 * statistics.median(times):.1f} ms", flush=True)
    return result
