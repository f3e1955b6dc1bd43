"""Measurement of time and peak memory, for function calls and for whole processes."""

import math
import subprocess
import sys
import time
import tracemalloc
from typing import NamedTuple

TABLE_HEADER = """\
| {} | rows | columns | costkit, s | peer, s | speed-up | costkit, MB | peer, MB |
| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |"""

_MAX_RUNS = 20
_TIME_BUDGET_SECONDS = 0.5
# Tracing allocations needs one more, slower run, so slow calls get no memory figure.
_MAX_TRACED_SECONDS = 4

# A child's peak memory includes that of the process that forked it, so this small process starts
# the command. Exit code 1 is a valid result of costkit's commands.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
process = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
seconds = time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
if process.returncode > 1 or "Traceback" in process.stderr:
    sys.exit(process.stderr)
"""


class Measurement(NamedTuple):
    """Wall time and peak memory. `megabytes` is NaN if it was not measured."""

    seconds: float
    megabytes: float

    def scale_time(self, factor):
        """Return a copy with `seconds` multiplied by `factor`."""
        return self._replace(seconds=factor * self.seconds)


def measure_call(function):
    """Measure the shortest of repeated calls, and the peak memory that tracemalloc sees."""
    durations = []
    while sum(durations) < _TIME_BUDGET_SECONDS and len(durations) < _MAX_RUNS:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)

    if durations[0] > _MAX_TRACED_SECONDS:
        return Measurement(durations[0], math.nan)

    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Measurement(min(durations), peak_bytes / 1e6)


def measure_process(*command, run_count=1):
    """Measure the fastest run, and the peak resident memory of its largest process (on Linux)."""
    launcher_command = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    measurements = []
    for _ in range(run_count):
        seconds, megabytes = subprocess.check_output(launcher_command).split()
        measurements.append(Measurement(float(seconds), float(megabytes)))
    return min(measurements)


def report_speed_up(name, shape, measurement, peer_measurement):
    """Print a Markdown table row for `TABLE_HEADER`, and return the speed-up over the peer."""
    speed_up = peer_measurement.seconds / measurement.seconds
    row_count, column_count = shape
    cells = [
        name,
        f"{row_count:,}",
        str(column_count),
        f"{measurement.seconds:.3g}",
        f"{peer_measurement.seconds:.3g}",
        f"{speed_up:.1f}×",
        _format_megabytes(measurement.megabytes),
        _format_megabytes(peer_measurement.megabytes),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return speed_up


def _format_megabytes(megabytes):
    return "" if math.isnan(megabytes) else f"{megabytes:.0f}"
