"""How the server itself is doing."""

from contextlib import suppress
from functools import partial

from fastapi import APIRouter, Depends, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from abplatform import clock
from abplatform.errors import UnavailableError
from abplatform.server.auth import may_read
from abplatform.server.services import Served
from abplatform.store.runs.alerts import undelivered

router = APIRouter()


@router.get("/healthz")
async def get_health(services: Served) -> Response:
    """Always 200, so that a load balancer does not turn a late check into an outage of flags."""
    heartbeats = services.flag_cache.heartbeats
    unchecked = len(heartbeats.unchecked())
    last_check = all(each.heartbeat.checked_at for each in heartbeats.of_running()) and heartbeats.oldest()
    monitor = {
        "ok": not (unchecked or heartbeats.monitor_is_late()),
        "last_check": clock.to_datetime(last_check).isoformat() if last_check else None,
        "seconds_ago": round((clock.now() - last_check) / clock.SECOND, 1) if last_check else None,
        "unchecked_experiments": unchecked,  # not their names: this needs no key
    }
    return JSONResponse({"status": "ok" if monitor["ok"] else "degraded", "monitor": monitor})


@router.get("/api/status", dependencies=[Depends(may_read)])
def get_status(services: Served) -> Response:
    return Response(services.status.read().model_dump_json(), media_type="application/json")


@router.get("/metrics", dependencies=[Depends(may_read)])
def get_metrics(services: Served) -> Response:
    heartbeats, gauges = services.flag_cache.heartbeats, CollectorRegistry()
    gauge = partial(Gauge, namespace="abplatform", registry=gauges)
    gauge("last_check_timestamp_seconds", "The oldest heartbeat.").set(heartbeats.oldest() / clock.SECOND)
    gauge("unchecked_experiments", "Running experiments whose check is late.").set(
        len(heartbeats.unchecked())
    )
    each = gauge("experiment_last_check_timestamp_seconds", "An experiment's heartbeat.", ["experiment"])
    for run, heartbeat, _ in heartbeats.of_running():
        each.labels(run.key).set(heartbeat.checked_at / clock.SECOND)
    with suppress(UnavailableError), services.database.read(urgent=True) as connection:
        waiting = undelivered(connection, now=clock.now())
        gauge("alert_deliveries_waiting", "Alerts that a receiver has yet to take.").set(waiting)
    return Response(services.counters.exposition() + generate_latest(gauges), media_type=CONTENT_TYPE_LATEST)
