import re
import sqlite3

from support import Server, on_both_databases

from abplatform import clock


def token_of(link):
    return link.strip().partition("token=")[2]


def use(http, link):
    return http.post("/sign-in", data={"token": token_of(link)})


def stop(http):
    csrf = re.search('name="csrf" value="(.*?)"', http.get("/experiments/test").text)[1]
    return http.post("/experiments/test/stop", data={"csrf": csrf, "reason": "why"}).status_code


def test_the_first_start_prints_an_admins_link_that_works_once(lab):
    lab.define()
    with Server(lab.root) as server:
        cookie = use(server.http, server.link).headers["set-cookie"].lower()
        assert "httponly" in cookie
        assert "samesite=lax" in cookie
        assert stop(server.http) == 303
        assert server.http.post("/v1/events", json={"events": []}).status_code == 401
        assert [server.http.get(server.link).status_code, use(server.http, server.link).status_code] == [
            401
        ] * 2
    with Server(lab.root) as again:
        assert "token=" not in again.output


@on_both_databases
def test_a_link_is_a_viewers_unless_asked_and_a_stop_names_its_holder(lab, http, cli):
    lab.define()
    use(http, cli("keys", "link").out)
    assert stop(http) == 403
    use(http, cli("keys", "link", "--role", "admin", "--name", "on-call").out)
    assert stop(http) == 303
    assert lab.run().stops["new"].by == "on-call"


def test_a_preview_neither_uses_a_link_up_nor_is_signed_in(http, cli):
    link = cli("keys", "link").out
    for _ in range(2):
        preview = http.get("/sign-in", params={"token": token_of(link)})
        assert (preview.status_code, "as a viewer" in preview.text, dict(preview.cookies)) == (200, True, {})
    assert use(http, link).status_code == 303
    assert http.get("/").status_code == 200


@on_both_databases
def test_a_link_is_listed_and_can_be_revoked_before_and_after_its_use(http, cli):
    used, unused = cli("keys", "link"), cli("keys", "link")
    use(http, used.out)
    names = [made.err.split()[-1] for made in (used, unused)]
    assert [line.split("\t")[:2] for line in cli("keys", "list").out.splitlines()] == [
        [name, "viewer"] for name in names
    ]
    for name in names:
        cli("keys", "revoke", name)
    assert (http.get("/").status_code, use(http, unused.out).status_code) == (401, 401)
    assert cli("keys", "list").out == ""


def test_an_unused_link_lasts_a_day_and_its_browser_two_weeks(http, cli, monkeypatch):
    used, unused = (cli("keys", "link", "--name", name).out for name in ("used", "unused"))
    use(http, used)
    began = clock.now()
    monkeypatch.setattr(clock, "now", lambda: began + 2 * clock.DAY)
    assert (use(http, unused).status_code, http.get("/history").status_code) == (401, 200)
    assert [line.split()[0] for line in cli("keys", "list").out.splitlines()] == ["used"]
    monkeypatch.setattr(clock, "now", lambda: began + 15 * clock.DAY)
    assert (http.get("/history").status_code, cli("keys", "list").out) == (401, "")


def test_a_links_token_is_not_a_key_and_is_stored_hashed(lab, http, cli):
    token = token_of(cli("keys", "link").out)
    assert http.get("/", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert token not in "".join(sqlite3.connect(lab.root / "abplatform.db").iterdump())


def test_a_link_points_at_the_running_server(server, cli, monkeypatch):
    assert cli("keys", "link").out.startswith(f"{server.url}/sign-in?token=")
    monkeypatch.setenv("ABPLATFORM_PUBLIC_URL", "https://ab.example/")
    assert cli("keys", "link").out.startswith("https://ab.example/sign-in?token=")


def test_an_oversized_form_is_refused(http):
    assert http.post("/sign-in", data={"key": "x" * 40_000}).status_code == 413
