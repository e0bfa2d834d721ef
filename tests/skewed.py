"""Run Python on a machine whose clock is wrong."""

import os
import subprocess
import sys

PRELUDE = """
import os, sys, time
real, skew = time.time_ns, [float(os.environ["SKEW"])]
time.time_ns = lambda: real() + int(skew[0] * 1e9)
time.time = lambda: time.time_ns() / 1e9
import abplatform
from abplatform.cli import main
"""


def run_skewed(seconds, script, *arguments, **variables):
    """The script can set the clock again by assigning to `skew[0]`."""
    environment = os.environ | {"SKEW": str(seconds)} | variables
    command = [sys.executable, "-c", PRELUDE + script, *arguments]
    return subprocess.check_output(command, env=environment, text=True, timeout=60)
