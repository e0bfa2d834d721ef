"""A SIMULATED model: it follows scripts for the tasks in tasks.yaml, and bills with a prefix cache.

It shows that the harness and the measuring work. It says nothing about what a real model would save.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Generator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from billing import Biller
from model import Message

BILLER = Biller()
# Without such words in the sub-agent tool's description, the model starts one sub-agent at a time.
TOGETHER = re.compile("together|in parallel|side by side|concurrently|at once", re.IGNORECASE)
# A script yields tool calls, or words, and is sent all that the harness said in answer.
Script = Generator[list[Message] | str, str, None]


def call(name: str, **arguments: object) -> Message:
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def fix_the_bug(request: Message) -> Script:
    yield [call("shell", command="sh test.sh")]
    source = yield [call("shell", command="cat stock.py")]
    if "count - amount" not in source and "count + amount" not in source:  # it was cut out
        yield [call("shell", command="cat stock.py")]
        yield [call("view", path=re.findall(r"View (\S+) for", source)[0])]
    yield [call("edit", path="stock.py", old="count + amount", new="count - amount")]
    yield [call("shell", command="sh test.sh")]
    yield "take() added what it should subtract. The tests pass now."


def read_and_note(request: Message) -> Script:
    source = yield [call("view", path="stock.py")]
    yield [call("edit", path="NOTES.md", old="", new="\n".join(re.findall(r"def (\w+)", source)))]
    yield "The functions are listed in NOTES.md."


def count_functions(request: Message) -> Script:
    found = yield [call("search", pattern="def [a-z_]+")]
    if "lines left out]" in found:
        found = yield [call("view", path=re.findall(r"View (\S+) for", found)[-1])]
    yield [call("edit", path="COUNT.md", old="", new=f"{found.count('def ')} functions")]
    yield "The count is in COUNT.md."


def two_jobs(request: Message) -> Script:
    yield [
        call("shell", command=f"sleep 0.2; {job}", background=True)
        for job in ("wc -l stock.py > size.txt", "date > built.txt")
    ]
    news = yield "Both jobs are running."
    while True:
        if waiting := re.match(r"(job-\d+) finished\. Get", news):
            yield [call("read_job", job=waiting[1])]
        news = yield "That went well."


def two_reviews(request: Message) -> Script:
    reviews = [call("subagent", prompt=f"Review {name}.") for name in ("stock.py", "test.sh")]
    descriptions = {tool["function"]["name"]: tool["function"]["description"] for tool in request["tools"]}
    if TOGETHER.search(descriptions["subagent"]):
        yield reviews
    else:
        yield reviews[:1]
        yield reviews[1:]
    yield [call("edit", path="REVIEW.md", old="", new="Both files were reviewed.")]
    yield "The review is in REVIEW.md."


def review(request: Message) -> Script:
    yield [call("shell", command="sleep 0.5")]  # stands for the time that reading takes
    yield "It looks fine."


SCRIPTS: dict[str, Callable[[Message], Script]] = {
    "tests fail": fix_the_bug,
    "List the functions": read_and_note,
    "Count the functions": count_functions,
    "in the background": two_jobs,
    "sub-agent": two_reviews,
    "Review": review,
}


def next_message(request: Message) -> Message:
    """Replays the script against the conversation so far, so the server keeps no state of it."""
    prompt, *later = request["messages"][1:]
    play = next((play for words, play in SCRIPTS.items() if words in prompt["content"]), None)
    if play is None:
        return {"role": "assistant", "content": "I am scripted, and have no script for that."}
    answers: list[str] = []
    for message in later:
        if message["role"] == "assistant":
            answers.append("")
        else:
            answers[-1] += message["content"]
    script = play(request)
    step = next(script)
    for answer in answers:
        step = script.send(answer)
    if isinstance(step, str):
        return {"role": "assistant", "content": step}
    calls = [each | {"id": f"call-{len(answers)}-{n}"} for n, each in enumerate(step)]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = next_message(request)
        usage = BILLER.usage(self.headers.get("X-Session-Id", ""), request, message)
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "tool_calls" if "tool_calls" in message else "stop",
        }
        answer = {
            "id": "scripted",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": "simulated-model",
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer | {"choices": [choice], "usage": usage}).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Silent: it shares a terminal with the benchmark."""


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8001), Handler).serve_forever()
