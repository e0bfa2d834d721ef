"""A verdict as people read it: a headline, reasons and a next step. Online and paired results share it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, computed_field, model_validator

from abplatform.analysis.metric_result import Part, Verdict
from abplatform.analysis.wording import clipped, sentence

HEADLINE_LENGTH = 120
NO_QUALITY = "with quality not measured, the variant could be doing worse work without it showing"
Kind = Literal["primary", "guardrail", "health", "time", "saving", "note"]
Status = Literal["met", "open", "failed", "unknown"]


class Check(Part):
    kind: Kind
    status: Status | None  # None for a remark that decides nothing
    text: str  # one sentence
    metric: str | None = None


def check(kind: Kind, status: Status | None, clause: str, metric: str | None = None) -> Check:
    return Check(kind=kind, status=status, text=sentence(clause), metric=metric)


def note(clause: str) -> Check:
    return check("note", None, clause)


class Explained(Part):
    verdict: Verdict
    headline: str = ""
    money: str | None = None
    checklist: list[Check] = Field(default=[])
    next_step: str = ""
    line_to_add: str | None = None  # to the experiment's file, where that is the next step
    summary: str  # all of the above, as one paragraph

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reasons(self) -> list[str]:
        return [*filter(None, [self.money]), *(each.text for each in self.checklist)]

    @model_validator(mode="after")
    def _from_a_summary_alone(self) -> Self:
        """Final results that were stored with only a summary, whose clauses were joined by semicolons."""
        if not self.headline:
            clauses = self.summary.split("; ")
            vars(self).update(
                headline=clipped(clauses[0].partition(" (")[0].removesuffix("."), HEADLINE_LENGTH),
                checklist=[note(clause) for clause in clauses],
                next_step="There is nothing more to wait for: these results are final.",
            )
        return self

    def in_short(self) -> str:
        """For the record of a decision: the headline, the dollars and whatever was not in order."""
        remarks = (each.text for each in self.checklist if each.status != "met" and each.kind != "saving")
        return " ".join([f"{self.headline}.", *filter(None, [self.money]), *remarks])

    def as_lines(self) -> list[str]:
        checks = (
            f"- {f'{each.status.capitalize()}: ' if each.status else ''}{each.text}"
            for each in self.checklist
        )
        return [self.headline, *filter(None, [self.money]), *checks, f"Next: {self.next_step}"]


@dataclass(frozen=True)
class Outline:
    """A verdict while it is being put together."""

    verdict: Verdict
    headline: str
    checklist: Sequence[Check]
    next_step: str
    opening: str = ""  # of the summary, where that says more than the headline
    money: str | None = None
    line_to_add: str | None = None

    def explained(self) -> Explained:
        opening = sentence(self.opening or self.headline)
        # The summary does not repeat what its opening has said, and has no chains of semicolons.
        rest = [
            re.sub(r"; (.)", lambda found: f". {found[1].upper()}", each.text)
            if each.kind == "saving"
            else each.text
            for each in self.checklist
            if each.text.removesuffix(".").lower() not in opening.lower()
        ]
        return Explained(
            verdict=self.verdict,
            headline=clipped(self.headline, HEADLINE_LENGTH),
            money=self.money,
            checklist=list(self.checklist),
            next_step=self.next_step,
            line_to_add=self.line_to_add,
            summary=" ".join(filter(None, [opening, self.money, *rest, self.next_step])),
        )
