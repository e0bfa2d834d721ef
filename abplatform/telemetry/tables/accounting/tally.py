"""What a table's cost adds up to, and why some of it does not count."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Tally:
    credits: float = 0.0  # of every row whose cost is a number
    rows_by_cause: Counter[str] = field(default_factory=Counter)
    credits_by_cause: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    other_money: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by unread column

    def note(self, cause: str, rows: int, credits: float) -> None:
        if rows:
            self.rows_by_cause[cause] += rows
            self.credits_by_cause[cause] += credits

    def add(self, other: "Tally") -> None:
        self.credits += other.credits
        for cause, rows in other.rows_by_cause.items():
            self.note(cause, rows, other.credits_by_cause[cause])
        for column, amount in other.other_money.items():
            self.other_money[column] += amount
