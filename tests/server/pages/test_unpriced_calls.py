import html
import re

from fastapi.testclient import TestClient
from support import at, call, on_both_databases

from abplatform.server.app import create_app
from abplatform.server.services import Services
from abplatform.store.access import create_key, revoke_key
from abplatform.store.queries import unpriced


@on_both_databases
def test_status_names_each_model_and_cause_with_its_keys(lab, monkeypatch):
    http, viewer = TestClient(create_app(Services(lab.database))), lab.bearer("viewer")

    def status():
        lab.usage()
        page = http.get("/status", headers=viewer).raise_for_status().text
        assert "<i>" not in page
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())

    assert "unpriced, because" not in status()
    gpt = {"model": "gpt-5", "input_tokens": 10}
    events = [
        *(call(model="<i>new", input_tokens=n) for n in (0, 1, 2)),
        call(model="<i>new", input_tokens=5, credits=1),
        call(**gpt),
        call(**gpt, service_tier="turbo"),
        *(call("v", **gpt, other_usage={"odd_tokens": n}) for n in (1, 2)),
        call(),
    ]
    key = {"X-API-Key": create_key(lab.database, "harness", "client", now=0)}
    assert http.post("/v1/events", json={"events": events}, headers=key).json()["accepted"] == len(events)
    revoke_key(lab.database, "harness", now=1)
    lab.import_text(f"time,user,model,input_tokens\n{at(2)},w,<i>new,7\n")
    page = status()
    for sentence in (
        "3 calls to <i>new are unpriced, because the model has no known price.",
        "Sent with the key harness (2), by an import (1).",
        '1 call to gpt-5 is unpriced, because the service tier "turbo" has no known price.',
        '2 calls to gpt-5 are unpriced, because the usage "odd_tokens" has no known price.',
        "1 call with no model is unpriced, because no input count was sent.",
    ):
        assert sentence in page
    assert "This count covers only" not in page
    monkeypatch.setattr(unpriced, "USER_DAYS_READ", 2)
    assert "This count covers only" in status()
