"""The dashboard. Every filter is in the URL."""

from fastapi import APIRouter, Depends

from abplatform.server.auth import may_read
from abplatform.server.bodies import MAX_FORM_BYTES
from abplatform.server.pages import experiments, operations, overview, planner, sessions, spend, usage

router = APIRouter(dependencies=[Depends(may_read)], max_body_size=MAX_FORM_BYTES)
for module in (overview, experiments, sessions, spend, usage, planner, operations):
    router.include_router(module.router)
