"""One simulated context window, and what a prompt cache makes of its calls."""

from dataclasses import dataclass

from abplatform import clock

CACHE_LASTS = 5 * clock.MINUTE


@dataclass
class Thread:
    id: str
    starting_tokens: int
    shared_tokens: int  # the first of those, which other conversations can keep in the cache
    cached_tokens: int = 0
    added_tokens: int = 0  # since it began, or was compacted
    called_at: int | None = None

    @property
    def tokens(self) -> int:
        return self.starting_tokens + self.added_tokens

    def send(self, now: int, output_tokens: int) -> dict[str, int]:
        """A call's counts. It reads what is still cached, and writes the rest."""
        is_cold = self.called_at is not None and now - self.called_at > CACHE_LASTS
        sent, read = self.tokens, 0 if is_cold else self.cached_tokens
        self.cached_tokens, self.called_at = sent, now
        self.added_tokens += output_tokens
        return {
            "input_tokens": sent,
            "cache_read_tokens": read,
            "cache_write_tokens": sent - read,
            "output_tokens": output_tokens,
        }

    def lose_the_cache(self) -> None:
        self.cached_tokens = min(self.cached_tokens, self.shared_tokens)
