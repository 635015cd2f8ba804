"""The dashboard's figures for Prometheus. They come from Postgres, so every web server gives the same."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from slapline.services.operations import dashboard
from slapline.store.tables.accounts import Role
from slapline_web.access import allow
from slapline_web.context import db

blueprint = Blueprint("metrics", __name__)

_STATUSES = ("pending", "ok", "review", "failed")
_STORED = ("upload", "original", "crop", "export")


def _gauge(name: str, meaning: str, labels: str, samples: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"slapline_{name}", meaning, labels=labels.split())
    for values, sample in samples.items():
        family.add_metric(values, sample)
    return family


@dataclass(frozen=True, slots=True)
class _Collector:
    now: dashboard.Overview
    results: Mapping[str, int]

    def collect(self) -> Iterable[Metric]:
        results = CounterMetricFamily("slapline_results", "Results that workers have given.", labels=["status"])
        for status, count in self.results.items():
            results.add_metric([status], count)
        return [results, *self._queues(), *self._holdings()]

    def _queues(self) -> Iterator[Metric]:
        for name, meaning, field in (
            ("queue_depth", "Jobs that wait for a worker, paused ones aside.", "waiting"),
            ("queue_running", "Jobs that a worker has.", "running"),
            ("queue_oldest_seconds", "How long the oldest waiting job has waited.", "oldest_seconds"),
            ("workers", "Workers with a recent heartbeat.", "workers"),
        ):
            yield _gauge(
                name, meaning, "queue", {(load.queue.value,): getattr(load, field) for load in self.now.queues}
            )

    def _holdings(self) -> Iterator[Metric]:
        held = {str(each.agency_id): each for each in self.now.agencies}
        slaps = {(agency, status): getattr(held[agency], status) for agency in held for status in _STATUSES}
        stored = {(agency, kind): getattr(held[agency], f"{kind}_bytes") for agency in held for kind in _STORED}
        yield _gauge("slaps", "Stored slaps.", "agency status", slaps)
        yield _gauge("storage_bytes", "Bytes in the bucket.", "agency kind", stored)
        yield _gauge("quota_bytes", "Storage quotas.", "agency", {(key,): held[key].quota_bytes for key in held})
        for name, counts in (("review", self.now.doubts), ("failed", self.now.failures)):
            by_reason = {(code,): count for code, count in counts.items()}
            yield _gauge(f"{name}_slaps", f"Slaps with the status {name}.", "reason", by_reason)


@blueprint.get("/metrics")
@allow(Role.PLATFORM_ADMIN)
def show() -> Response:
    collector = _Collector(dashboard.overview(db(), None), dashboard.results_ever(db()))
    return Response(generate_latest(collector), content_type=CONTENT_TYPE_PLAIN_0_0_4)
