from support import call

MARKUP = "<img src=x onerror=alert(1)>"


def test_sign_in_read_a_verdict_and_watch_a_stop_arrive(lab, server, page):
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(server.url) or problems.append(request.url))
    page.goto(server.link)
    page.get_by_text("No experiments yet").wait_for()

    lab.write(
        "metrics.yaml",
        f"mine: {{label: '{MARKUP}', numerator: credits, denominator: user_days, better: lower}}",
    )
    lab.define(hypothesis=f"'{MARKUP}'", variants=f"[control, '{MARKUP}']", primary="mine")
    for variant, cost in (("control", 10), (MARKUP, 8)):
        lab.enrol(
            variant, 80, lambda user, n, cost=cost: [call(user, h, credits=cost + n % 3) for h in (1, 25)]
        )
    page.get_by_role("link", name="test").click()

    assert page.locator(".hypothesis").inner_text() == MARKUP
    assert page.locator(".summary").inner_text().startswith(f"Ship: {MARKUP} is 18% lower")
    assert page.locator("table.score tbody tr").first.locator("td").all_inner_texts()[:3] == [
        "10.99",
        "8.99",
        "-18%",
    ]
    page.locator(".chart .point").nth(1).wait_for()
    assert page.locator(".chart .ytitle").text_content() == MARKUP
    assert page.locator("main img, .modebar").count() == 0

    lab.stop()
    page.get_by_text("Stopped by hand (seen enough)").wait_for()
    assert page.locator(".chart .point").count() == 2
    assert problems == []

    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Viewer or admin key").fill(lab.key("viewer"))
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("heading", name="Experiments").wait_for()
