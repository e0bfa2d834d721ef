"""What the tests of pages share."""

from support import call, event, node_modules, wait_for


def fill(lab, variant="new", **keys):
    lab.define(variants=f"[control, '{variant}']", min_days=3, **keys)
    for arm, cost in (("control", 1000), (variant, 800)):
        lab.enrol(
            arm,
            80,
            lambda user, n, cost=cost: [
                sent
                for hours in (1, 25, 49)
                for sent in (
                    call(
                        user,
                        hours,
                        credits=cost + 100 * (n % 3),
                        session=f"s{hours}",
                        surface=("cli", "app")[n % 2],
                    ),
                    event("task", user, hours, ok=True, duration_ms=1000 + n, session=f"s{hours}"),
                )
            ],
        )


def faults_of(page):
    """Axe's serious findings and any sideways scroll: light on a desktop, then dark on a phone."""
    size, faults = page.viewport_size, []
    if not page.evaluate("'axe' in window"):
        page.evaluate((node_modules() / "axe-core/axe.min.js").read_text())
    for scheme, width in (("light", 1280), ("dark", 390)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 720})
        found = page.evaluate("axe.run({preload: false, resultTypes: ['violations']})")["violations"]
        faults += [
            (page.url, scheme, each["id"], each["nodes"][0]["html"][:120])
            for each in found
            if each["impact"] in ("serious", "critical")
        ]
        try:  # charts take a moment to fit a new width
            wait_for(lambda: page.evaluate("document.documentElement.scrollWidth <= innerWidth"), 3)
        except AssertionError:
            faults.append((page.url, width, "scrolls sideways"))
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(size)
    return faults
