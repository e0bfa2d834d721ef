"""Commands that go on while the agent works."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed

from threads import Thread, tokens_in

BATCHING = "batch-background-results"
# A job gives a function that shows its output, so that this is shortened as it enters the context.
Show = Callable[[], str]


class Jobs:
    def __init__(self, thread: Thread) -> None:
        self._thread, self._pool = thread, ThreadPoolExecutor(8)
        self._jobs: dict[str, Future[Show]] = {}
        self._untold: dict[Future[Show], str] = {}

    def start(self, work: Callable[[], Show]) -> str:
        name = f"job-{len(self._jobs) + 1}"
        self._jobs[name] = job = self._pool.submit(work)
        self._untold[job] = name
        return f"Started {name}."

    def read(self, name: str) -> str:
        self._untold.pop(self._jobs[name], None)
        return self._jobs[name].result()()

    def wait(self) -> str:
        """What to wake the model with; nothing if no job is left."""
        news = []
        for job in as_completed(list(self._untold)):
            name, is_batched = self._untold.pop(job), self._thread.session.flag(BATCHING, False)
            notice = f"{name} finished. Get its output with read_job."
            self._report_saving(name, notice, applied=is_batched)
            if not is_batched:
                return notice
            news.append(f"{name} finished:\n{self.read(name)}")
        return "\n\n".join(news)

    def _report_saving(self, name: str, notice: str, *, applied: bool) -> None:
        """A batch avoids the call that fetches each job, and the reply to each job but the last."""
        thread = self._thread
        outputs = [tokens_in(f'read_job {{"job": "{name}"}}')]
        if self._untold:
            outputs.append(thread.output_tokens)  # as long as its last reply, we guess
        for output in outputs:
            context = thread.input_tokens + thread.output_tokens
            thread.saving(BATCHING, context, "one_call", applied=applied, output_tokens=output)
        thread.saving(BATCHING, tokens_in(notice) + sum(outputs), "from_here", applied=applied)
