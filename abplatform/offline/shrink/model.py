"""The model that writes candidates, behind any endpoint that speaks OpenAI's chat completions."""

import os
import re
import time
from dataclasses import dataclass, field

import httpx
from pydantic import BaseModel, Field, JsonValue, ValidationError

from abplatform import clock
from abplatform.agents.usage.responses import read_calls
from abplatform.errors import InputError, quote
from abplatform.event_checks import parse_event
from abplatform.events import Event
from abplatform.offline.shrink.journal import Entry, Journal, Reply
from abplatform.offline.shrink.plan import Halted
from abplatform.telemetry.pricing import PriceBook

USUAL_KEY = "OPENAI_API_KEY"
PAUSES_SECONDS = (2, 10)  # before the second and the third try
MAX_PAUSE_SECONDS = 60
MAX_ERROR_CHARACTERS = 300
_WORTH_RETRYING = (408, 409, 429, 500, 502, 503, 504, 529)
_KEY_START = 8  # characters: an error may show a key cut short


class _Message(BaseModel):
    content: str | list[dict[str, JsonValue]] | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


@dataclass(frozen=True)
class Model:
    url: str = field(repr=False)
    name: str
    api_key: str = field(repr=False)
    timeout_seconds: float
    prices: PriceBook

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[!-~]*", self.api_key):
            raise InputError("The API key holds a space or a character that no key has. Check its variable.")
        try:
            is_url = (url := httpx.URL(self.url)).scheme in ("http", "https") and bool(url.host)
        except httpx.InvalidURL:
            is_url = False
        if not is_url:
            raise InputError("--url must be an address like http://localhost:8080/v1.")

    def ask(self, request: str, journal: Journal) -> None:
        """The reply goes into the journal."""
        charge = journal.open_charge("request")
        try:
            response = self._answer(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            journal.charge(charge, 0, is_whole=True)
            raise Halted(f"{self._place} cannot be reached: {self._shown(str(error))}.") from None
        except httpx.TimeoutException:  # it may be billed, so it is not sent again unasked
            raise Halted(
                f"{self._place} did not answer in {self.timeout_seconds:g} s. Raise --model-timeout."
            ) from None
        except httpx.HTTPError as error:
            raise Halted(f"{self._place} broke off its answer: {self._shown(str(error))}.") from None
        if not response.is_success:
            journal.charge(charge, 0, is_whole=True)
            problem = f"{self._place} answered {response.status_code}: {self._shown(response.text)}"
            if response.status_code in _WORTH_RETRYING:
                raise Halted(problem)
            raise InputError(f"{problem}\nCheck --url and --model, and name its key with --key-variable.")
        journal.add(Entry(reply=self._reply(response, charge)))

    def credits(self, reply: Reply) -> float | None:
        total = 0.0
        for call in reply.calls:
            try:
                event = parse_event(call, now=clock.now())
            except InputError:
                return None
            assert isinstance(event, Event)
            credits = self.prices.price(event).priced_credits if event.credits is None else event.credits
            if credits is None:
                return None
            total += credits
        return total

    def without_key(self, text: str) -> str:
        # Local servers take a word such as "none", which is no secret and may be in the prompt.
        for key in (self.api_key, os.getenv(USUAL_KEY, "").strip()):
            if len(key) >= 2 * _KEY_START:
                text = re.sub(rf"{re.escape(key[:_KEY_START])}[^\s\"']*", "[API key]", text)
        return text

    @property
    def _place(self) -> str:
        """Without the rest of the URL, which may hold a password."""
        return f"The model at {httpx.URL(self.url).netloc.decode()}"

    def _shown(self, text: str) -> str:
        text = self.without_key(text)
        if self.api_key:
            text = re.sub(rf"(?<!\w){re.escape(self.api_key)}(?!\w)", "[API key]", text)
        return " ".join(text.split())[:MAX_ERROR_CHARACTERS].encode("unicode_escape").decode()

    def _answer(self, request: str) -> httpx.Response:
        url = httpx.URL(self.url)
        url = url.copy_with(path=url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions")
        # No other settings: some models refuse a temperature, and servers differ on the name of the limit.
        body = {"model": self.name, "messages": [{"role": "user", "content": request}]}
        headers = {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
        for pause in (*PAUSES_SECONDS, None):
            response = httpx.post(url, json=body, headers=headers, timeout=self.timeout_seconds)
            if pause is None or response.status_code not in _WORTH_RETRYING:
                break
            asked = response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), MAX_PAUSE_SECONDS) if asked.isdecimal() else pause)
        return response

    def _reply(self, response: httpx.Response, charge: int) -> Reply:
        try:
            choice = _Completion.model_validate(body := response.json()).choices[0]
        except (ValueError, ValidationError):
            raise Halted(f"{self._place} sent no chat completion: {self._shown(response.text)}") from None
        text = choice.message.content or ""
        if isinstance(text, list):
            text = "".join(str(part.get("text", "")) for part in text if part.get("type") == "text")
        now = clock.to_datetime(clock.now()).isoformat()
        event = {"id": "reply", "user": "shrink", "type": "model_call", "time": now, "model": self.name}
        return Reply(
            charge=charge,
            text=self.without_key(text.encode(errors="replace").decode()),
            is_cut_off=choice.finish_reason in ("length", "content_filter"),
            calls=[event | call.fields() for call in read_calls(body)],
        )


def api_key_for(url: str, variable: str | None) -> str:
    """The usual key is the harness's, and is not sent to another server unasked."""
    if variable is None:
        usual = os.getenv("OPENAI_BASE_URL") or "https://api.openai.com"
        return os.getenv(USUAL_KEY, "").strip() if url.split("/")[:3] == usual.split("/")[:3] else ""
    if not (key := os.getenv(variable, "").strip()):  # not quoted, as it may be the key itself
        raise InputError(
            "--key-variable must name an environment variable that holds the key. It is not set."
        )
    return key


def unpriced(model: str) -> Halted:
    return Halted(
        f"The cost of {quote(model)} is unknown, so the budget cannot be kept. "
        "Add its price to prices.yaml, or leave out --budget-usd."
    )
