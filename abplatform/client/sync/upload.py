"""Send what is new in batches, and note each transcript's place once the server has its events."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from abplatform.client.reports import RowCounts
from abplatform.client.sync.news import News

BATCH_EVENTS = 2000


@dataclass
class Upload:
    user: str
    send: Callable[[bytes], list[str]]  # it returns why events were rejected
    settle: Callable[[News], None]
    named_servers: Collection[str] = ()
    events: Counter[str] = field(default_factory=Counter)  # by type
    rejections: list[str] = field(default_factory=list)
    rows: dict[tuple[str, str], RowCounts] = field(default_factory=dict)

    def run(self, all_news: Iterable[News]) -> None:
        for group in _grouped(all_news):
            activities = [activity for news in group for activity in news.activities]
            is_taken = True
            for start in range(0, len(activities), BATCH_EVENTS):
                batch = activities[start : start + BATCH_EVENTS]
                lines = ",\n".join(json.dumps(each.as_event(self.user, self.named_servers)) for each in batch)
                reasons = self.send(f'{{"events": [\n{lines}\n]}}\n'.encode())
                self.events.update(activity.type for activity in batch)
                self.rejections += reasons
                # Then the fault is with the key, the user, the clock or the server, and can be put right.
                is_taken = is_taken and len(reasons) < len(batch)
            for news in group if is_taken else ():
                self.settle(news)
                self._count(news.rows)

    def _count(self, rows: RowCounts | None) -> None:
        if rows and rows.read:
            before = self.rows.get(rows[:2], RowCounts(*rows[:2], 0))
            self.rows[rows[:2]] = rows._replace(
                read=before.read + rows.read,
                unknown=before.unknown + rows.unknown,
                unreadable=before.unreadable + rows.unreadable,
            )


def _grouped(all_news: Iterable[News]) -> Iterator[list[News]]:
    """As many transcripts as fit in a batch, or one that needs several."""
    group: list[News] = []
    size = 0
    for news in all_news:
        if group and size + len(news.activities) > BATCH_EVENTS:
            yield group
            group, size = [], 0
        group.append(news)
        size += len(news.activities)
    yield group
