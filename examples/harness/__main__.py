"""A small coding agent: python examples/harness "Make the tests pass"."""

import os
import sys
from pathlib import Path

from agent import solve
from model import Model

import abplatform

if not os.getenv("OPENAI_BASE_URL") or not os.getenv("OPENAI_MODEL"):
    sys.exit("Set OPENAI_BASE_URL and OPENAI_MODEL, and OPENAI_API_KEY if the endpoint needs one.")
with abplatform.Client(client="example-harness", surface="cli") as client:
    session = client.session(os.getenv("ABPLATFORM_USER", "example-user"))
    print(solve(" ".join(sys.argv[1:]) or sys.stdin.read(), Path.cwd(), Model.from_environment(), session))
