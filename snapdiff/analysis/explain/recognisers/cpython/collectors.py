"""Libraries that are meant to keep what they are given, until the program says otherwise."""

from __future__ import annotations

from typing import NamedTuple

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.storage.schema import Origin

_QT_OBJECTS = tuple(f"{binding}.QtCore.QObject" for binding in ("PySide2", "PySide6", "PyQt5", "PyQt6"))


class _Collector(NamedTuple):
    owner: str  # the class that has the container, or a part that does
    container: str  # its attribute, or "" for any
    title: str
    advice: str


_COLLECTORS = (
    _Collector(
        "torchmetrics.metric.Metric",
        "",
        "A torchmetrics metric is never reset",
        "It keeps the inputs of every update. Call its reset() after each compute(), as at the end of an epoch.",
    ),
    _Collector(
        "sqlalchemy.util._collections.ScopedRegistry",
        "registry",
        "Scoped sessions are never removed",
        "A scoped_session keeps the session of each scope, even after close(). Call its remove() as each scope ends.",
    ),
    _Collector(
        "prometheus_client.metrics.MetricWrapperBase",
        "_metrics",
        "A metric gets ever new label values",
        "It keeps a series for each combination that labels() has been given. Use values from a fixed set, such as the "
        "route instead of the URL, or remove() the series that have ended.",
    ),
    _Collector(
        "optuna.storages._in_memory.InMemoryStorage",
        "",
        "An Optuna study keeps a record of each trial",
        "Its sampler needs them. Nothing to fix if the number of trials is limited. Keep large values out of their "
        "user attributes.",
    ),
)


def known_collector(evidence: Evidence) -> Diagnosis | None:
    if evidence.owner_type is None or evidence.owner_type.origin != Origin.LIBRARY:
        return None
    for owner, container, title, advice in _COLLECTORS:
        if container in ("", evidence.holder.last_name) and evidence.on_route(owner):
            return Diagnosis("cache" if evidence.container_is_a("dict") else "container", title, advice, is_users=True)
    return None


def qt_children(evidence: Evidence) -> Diagnosis | None:
    """Recognise Qt objects that their parent holds, through no attribute or container."""
    if not evidence.lead.is_a(*_QT_OBJECTS) or evidence.grows_in_size or evidence.container_name:
        return None
    parent = evidence.tree.host[evidence.tree.objects.parents[evidence.lead.objects[-1]]]
    if evidence.is_unheld or not evidence.snapshot.types[evidence.snapshot.type_of[parent]].is_a(*_QT_OBJECTS):
        return None
    return Diagnosis(
        "container",
        f"{evidence.subject} are never deleted from their Qt parent",
        "Call deleteLater() on each when it is done with, or give a window the attribute WA_DeleteOnClose.",
        reason="A parent keeps its children, even once they are closed.",
        is_users=True,
    )
