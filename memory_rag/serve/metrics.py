"""Prometheus metrics. Labels come from fixed lists, so no user's text or name can be in one."""

import time
from http import HTTPMethod

from fastapi import APIRouter, Depends, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memory_rag.backend import Backend
from memory_rag.serve.dependencies import only_admin
from memory_rag.serve.load import Kind, Lane

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

router = APIRouter()


class Metrics:
    def __init__(self, backend: Backend, lanes: dict[Kind, Lane]) -> None:
        self._store, self._lanes, self._registry = backend.store, lanes, CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.requests = self._histogram("request_seconds", "Requests, to their last byte.", "method", "route", "status")
        stages = self._histogram("stage_seconds", "The stages of searches and writes.", "stage")
        self._queue = self._gauge("requests_in_lane", "Requests that are running or waiting.", "lane", "state")
        self._lag = self._gauge("index_lag", "Changes that an index has yet to follow.", "index")
        self._store.on_timed = lambda stage, seconds: stages.labels(stage).observe(seconds)

    def text(self) -> bytes:
        for kind, lane in self._lanes.items():
            self._queue.labels(kind, "waiting").set(lane.waiting)
            self._queue.labels(kind, "running").set(lane.requests - lane.waiting)
        for index, changes in self._store.lag().items():
            self._lag.labels(index).set(changes)
        return generate_latest(self._registry)

    def _histogram(self, name: str, about: str, *labels: str) -> Histogram:
        return Histogram(f"memory_rag_{name}", about, labels, registry=self._registry, buckets=_SECONDS)

    def _gauge(self, name: str, about: str, *labels: str) -> Gauge:
        return Gauge(f"memory_rag_{name}", about, labels, registry=self._registry)


class Counted:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            if scope["type"] == "http":
                method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
                route = getattr(scope.get("route"), "path", "none")  # The pattern, such as /documents/{source:path}.
                self._metrics.requests.labels(method, route, status).observe(time.perf_counter() - began)


@router.get("/metrics", tags=["server"], dependencies=[Depends(only_admin)], response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Requests, stages, queues and index lag, for Prometheus. For admins."""
    return Response(request.app.state.metrics.text(), media_type=CONTENT_TYPE_LATEST)
