"""The spans that have arrived of one trace, each under its parent and with what it inherits."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from abplatform.events import Event
from abplatform.telemetry.otlp.traces.spans import Context, Named, Span

MAX_DEPTH = 256  # below which a span is taken for one whose parent is missing


@dataclass(slots=True, eq=False)
class Node:
    span: Span
    context: Context
    branch: str  # the missing span that it hangs from. Empty under a root
    parent: "Node | None" = None
    depth: int = 0
    within: Span | None = None  # the nearest tool or agent above it
    chain: "Node | None" = None  # the outermost above it
    is_in_total: bool = False  # a span above it has usage

    @property
    def user(self) -> str:
        return self.context.user_name

    def placed(self, event: Event) -> Event:
        _, session, surface = (named and named.name for named in self.context)
        return event._replace(user=self.user, session=session, surface=surface)


def nodes_of(spans: Collection[Span]) -> list[Node]:
    """Parents before their children, in an order that does not depend on that of `spans`."""
    if len(spans) == 1:
        return [Node(span, span.context, span.parent) for span in spans]
    ordered = sorted(spans, key=lambda span: (span.start, -span.end, span.id, span.user, span.scope))
    by_id: dict[str, dict[str, Span]] = defaultdict(dict)
    for span in ordered:
        by_id[span.id].setdefault(span.user, span)
    children: dict[int, list[Span]] = defaultdict(list)
    tops = []
    for span in ordered:
        if span.parent and (parents := by_id.get(span.parent)):
            children[id(parents.get(span.user) or next(iter(parents.values())))].append(span)
        else:
            tops.append(span)

    of_root = _agreed([span.context for span in tops if not span.parent])
    nodes: dict[int, Node] = {}
    for top in (*tops, *ordered):  # the rest are too deep, or in a cycle
        level = [] if id(top) in nodes else [Node(top, _inherited(top.context, of_root), top.parent)]
        while level and level[0].depth < MAX_DEPTH:
            nodes.update((id(node.span), node) for node in level)
            level = [
                _beneath(node, span)
                for node in level
                for span in children.get(id(node.span), ())
                if id(span) not in nodes
            ]
    # Failing all else, what any other span names.
    if any(of_any := _agreed({span.context for span in ordered})):
        for node in nodes.values():
            node.context = Context(*(own or other for own, other in zip(node.context, of_any, strict=True)))
    return list(nodes.values())


def _beneath(parent: Node, span: Span) -> Node:
    above = parent.span
    return Node(
        span,
        _inherited(span.context, parent.context),
        parent.branch,
        parent,
        parent.depth + 1,
        within=above if above.role in ("tool", "agent") else parent.within,
        chain=parent.chain or (parent if above.role == "chain" else None),
        is_in_total=parent.is_in_total or above.call is not None,
    )


def _inherited(own: Context, above: Context) -> Context:
    if own == above or not any(own):
        return above
    pairs = zip(own, above, strict=True)
    return Context(
        *(theirs if not mine or (theirs and theirs.rank < mine.rank) else mine for mine, theirs in pairs)
    )


def _agreed(contexts: Iterable[Context]) -> Context:
    return Context(*map(_only, zip(*contexts, strict=True)))


def _only(given: Iterable[Named | None]) -> Named | None:
    best = sorted(set(filter(None, given)))[:2]
    return best[0] if best and (len(best) == 1 or best[0].rank < best[1].rank) else None
