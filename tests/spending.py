"""A small team whose usage leaves room for every ready change."""

from support import call, event


def session(user, day, *, client="claude-code", model="claude-opus-4-5", size=1.0, pause=20, **attributes):
    of = {"session": f"s{day}", "thread": "main", "client": client, "attributes": attributes}
    hours, context = 24 * day + 1, 0

    def step(more, minutes=0.2, **others):
        nonlocal hours, context
        hours, read, context = hours + minutes / 60, context * (minutes < 5), context + round(more * size)
        counts = {"input_tokens": context, "cache_read_tokens": read, "cache_write_tokens": context - read}
        return call(user, hours, model=model, output_tokens=50, **counts, **of | others)

    def result(tokens, **marks):
        fields = of | {"attributes": attributes | marks, "result_tokens": round(tokens * size)}
        return event("tool_call", user, hours + 0.001, name="Bash", **fields)

    yield step(30_000)
    yield from (result(90_000, command="test"), step(90_050))
    yield from (result(100, background="true"), step(150))
    yield from (step(50, minutes) for minutes in (pause, pause, 0.2))
    context, hours = 0, hours - 0.002
    yield step(40_000, thread="main/helper")


def spend(lab, users=6, days=14, **options):
    lab.send(
        *(
            each
            for n in range(users)
            for day in range(days)
            for each in session(f"u{n}", day, size=1 + (n * day + n) % 5 / 10, **options)
        )
    )
