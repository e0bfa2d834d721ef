"""A SIMULATED model that shortens prompt.txt: python scripted_writer.py [PORT].

It first cuts the sentence that matters, and puts it back once it is told that this was rejected.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

CARELESS = """Hand a piece of work to a sub-agent, which has the same tools and returns one report.
It sees only your prompt: give it the goal, the files and what to report.
Use it for work that would fill your context. Skip it for single look-ups."""
CAREFUL = """Hand a piece of work to a sub-agent, which has the same tools and returns one report.
It sees only your prompt: give it the goal, the files and what to report.
Skip it for single look-ups.
Start independent ones together in one reply.
When one needs another's result, wait for it."""
BYTES_PER_TOKEN = 4
DOLLARS_PER_TOKEN = 5e-6


def reply_to(request: str) -> str:
    shorter = CAREFUL if "was rejected" in request else CARELESS
    return f"Here is a shorter version.\n\n<prompt>\n{shorter}\n</prompt>"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        reply = reply_to(asked)
        read, written = len(asked) // BYTES_PER_TOKEN, len(reply) // BYTES_PER_TOKEN
        answer = {
            "choices": [{"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": read,
                "completion_tokens": written,
                "cost": (read + written) * DOLLARS_PER_TOKEN,
            },
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Silent, so that the report stands alone in the terminal."""


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8002), Handler).serve_forever()
