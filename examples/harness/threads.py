"""One context window: the main conversation, or a sub-agent."""

from dataclasses import dataclass

from abplatform.client.sdk.session import Session
from abplatform.events import SavingScope


def tokens_in(text: str) -> int:
    """Rough. A saving is only as exact as this count, so use your model's tokenizer."""
    return round(len(text) / 4)


@dataclass
class Thread:
    session: Session
    id: str
    input_tokens: int = 0  # of its latest call
    output_tokens: int = 0

    def signal(self, name: str, value: int = 1) -> None:
        self.session.signal(name, value, thread=self.id)

    def saving(
        self, experiment: str, tokens: int, scope: SavingScope, *, applied: bool, **more: object
    ) -> None:
        """Every arm reports it, before the next call. Where it is not applied, it is a forecast."""
        if tokens > 0:
            self.session.saving(experiment, tokens, scope=scope, applied=applied, thread=self.id, **more)
