import pytest
from fastapi.testclient import TestClient

from abplatform.server.app import create_app
from abplatform.server.services import Services


@pytest.fixture
def http(lab):
    return TestClient(create_app(Services(lab.database)), follow_redirects=False)


@pytest.fixture
def browser(page, server):
    """Signed in as an admin. Fails on any console error, dialog or request to another host."""
    problems = []
    page.on(
        "console",
        lambda message: (
            message.type == "error"
            and "Failed to load resource" not in message.text
            and not ("inline style" in message.text and "plotly" in message.location["url"])
            and problems.append(message.text)
        ),
    )
    page.on("response", lambda got: "/static/" in got.url and got.status >= 400 and problems.append(got.url))
    page.on("response", lambda got: got.status == 500 and problems.append(got.url))
    page.on("pageerror", problems.append)
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda request: request.url.startswith((server.url, "file:")) or problems.append(request.url),
    )
    page.goto(server.link)
    page.get_by_role("button", name="Sign in").click()
    page.locator("nav[aria-label=Pages]").wait_for()
    yield page
    assert problems == []
