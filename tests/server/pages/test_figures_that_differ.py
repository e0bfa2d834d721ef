"""Two figures for one thing never stand side by side without the reason."""

import re

from support import both, call, steady


def test_a_stop_leads_with_the_figure_that_fired_and_says_why_the_total_differs(lab, server, browser):
    lab.define()
    # Three heavy users swing the total, and everybody else costs 55% more.
    both(lab, 200, steady(100), lambda user, n: steady(155 if n > 2 else 15_000 * (n + 1))(user, n))
    lab.check()
    assert lab.run().stops["new"].evidence["whose"] == "typical_unit"
    browser.goto(f"{server.url}/experiments/test")
    card = browser.locator(".verdict-card")
    headline = card.locator(".summary").inner_text()
    assert re.fullmatch(
        r"Stopped automatically: cost per user-day is 5\d% higher for the typical user", headline
    )
    assert re.fullmatch(r"\$[\d,]+ a day", card.locator(".worth strong").inner_text())
    (total,) = card.locator("li", has_text=re.compile(r"\+\d{3}%")).all_inner_texts()
    assert "because it measures the total, which a few heavy users can swing" in total


def test_dollars_name_their_metric_where_the_verdict_goes_by_another(lab, server, browser):
    def work(cost, hours):
        return lambda user, n: [call(user, 16 - h, credits=cost * (100 + n % 5)) for h in range(hours)]

    lab.define(primary="credits_per_active_hour", min_days=0)
    both(lab, 60, work(1, 16), work(0.82, 15))
    browser.goto(f"{server.url}/experiments/test")
    assert "cost per active hour is 18% lower" in browser.locator(".verdict-card .summary").inner_text()
    money = browser.locator(".verdict-card .worth").inner_text()
    assert "which is 23% of a bill of $" in money
    assert money.endswith("going by cost per user-day and not by cost per active hour.")
