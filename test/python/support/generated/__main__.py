"""Runs generated graphs on the GPU, and fails if one gives a wrong value, a stray write, a crash or a hang."""

import argparse
import functools
import os
import sys
import time

from .. import gpu
from . import KINDS, campaign

parser = argparse.ArgumentParser(prog="python -m support.generated", description=__doc__)
parser.add_argument("first", type=int, help="the first seed")
parser.add_argument("count", type=int)
parser.add_argument("--kind", choices=KINDS)
parser.add_argument("--others", type=float, default=0.3, help="the share of graphs on which a second plan runs")
parser.add_argument("--processes", type=int, default=len(os.sched_getaffinity(0)))
parser.add_argument("--seconds", type=float, default=float("inf"), help="begin no graph after this time")
parser.add_argument("--log", help="a file for one line of JSON for each graph")
options, start = parser.parse_args(), time.monotonic()
if not gpu.available():
    sys.exit("this command needs a GPU, and CUDA finds none")
os.environ.setdefault("CUDNN_FRONTEND_CACHE_DIR", "")

records = campaign.run(
    range(options.first, options.first + options.count),
    functools.partial(campaign.run_seed, kind=options.kind, others=options.others),
    options.processes,
    options.log and open(options.log, "w", 1),  # noqa: SIM115 - It is open until the program ends.
    lambda: time.monotonic() - start < options.seconds,
)
faults = [x for x in records if x["verdict"] not in ("right", "refused")]
for fault in faults[:5]:
    print(f"seed {fault['task']}: {fault['text']}")
print(f"{len(records)} graphs in {time.monotonic() - start:.0f} s: {campaign.tally(records)}")
sys.exit(bool(faults))
