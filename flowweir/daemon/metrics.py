"""Prometheus metrics, worked out at scrape time. No label takes its value from a flow."""

from collections.abc import Iterator, Mapping
from math import nan

from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from flowweir import __version__
from flowweir.daemon.process import Vitals
from flowweir.daemon.scaling.scorer_status import ScorerStatus
from flowweir.daemon.status import Status
from flowweir.detection.baseline import Shift
from flowweir.detection.drift import DriftReport, report_drift
from flowweir.flows.table import REJECTION_REASONS, SECOND
from flowweir.model.bundle import Bundle
from flowweir.model.confusion import Confusion
from flowweir.timeline.clock import NO_TIME

_DRIFT_NAMES = {
    "training": ("drift", "all training rows"),
    "benign": ("drift_benign", "the benign training rows"),
}


def _family(
    kind: type, name: str, help: str, values: float | Mapping[str, float] | None, label: str
) -> Metric:
    """A value of None leaves the series absent, where 0 would be a claim."""
    family = kind(f"flowweir_{name}", help, labels=[label] if label else [])
    if isinstance(values, Mapping):
        for key, value in values.items():
            family.add_metric([key], value)
    elif values is not None:
        family.add_metric([], values)
    return family  # type: ignore[no-any-return]


def counter(name: str, help: str, values: float | Mapping[str, float], label: str = "") -> Metric:
    return _family(CounterMetricFamily, name, help, values, label)


def gauge(name: str, help: str, values: float | Mapping[str, float] | None, label: str = "") -> Metric:
    return _family(GaugeMetricFamily, name, help, values, label)


def _info(name: str, help: str, /, **labels: str) -> Metric:
    info = GaugeMetricFamily(f"flowweir_{name}_info", help, labels=list(labels))
    info.add_metric(list(labels.values()), 1)
    return info


def _identity(bundle: Bundle) -> dict[str, str]:
    return {"id": bundle.id, "learner": bundle.learner, "version": __version__, "name": bundle.name}


def _reloads(status: Vitals) -> Iterator[Metric]:
    yield counter("reloads", "Reloads of the config and model.", status.reloads, "result")
    yield gauge("last_reload_successful", "0 if the latest reload was refused.", status.last_reload_succeeded)


class ScorerCollector(Collector):
    """Its figures have names of their own, so that a sum over the daemon's counts nothing twice."""

    def __init__(self, status: ScorerStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, source = self._status, self._status.source
        labels = _identity(status.bundle) | {"scored_topic": status.scored_topic}
        yield _info("scorer", "The scorer's model and program, and where it sends its batches.", **labels)
        yield counter("scorer_flows", "Flows that this scorer sent on, repeats included.", status.flows)
        yield gauge("scorer_partitions", "Input partitions that this scorer holds.", len(source.owned))
        yield gauge("scorer_lag_messages", "Messages in those that are not scored yet.", source.lag)
        yield gauge("scorer_source_up", "1 while the broker answers.", source.is_up)
        yield counter("scorer_commit_failures", "Offset commits that Kafka refused.", source.failed_commits)
        yield from _reloads(status)


class DaemonCollector(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        families = list(self._source())
        # Totals would seem to fall and rise again while the journal is replayed.
        if status.recovered:
            with status.lock:
                engine = status.pipeline.engine
                families += [*self._flows(), *self._findings(), *self._model(), *self._operation()]
                families += self._scorers()
                window, blocks = engine.drift.flows(), engine.drift.baseline.blocks
            report = report_drift(window, blocks, engine.bundle, engine.settings.drift_min_flows)
            families += [
                gauge("drift_window_flows", "Flows in the drift window.", window.height),
                *_drift(report),
            ]
        return (family for family in families if family.samples)

    def _source(self) -> Iterator[Metric]:
        source = self._status.source
        yield gauge("source_up", "1 while the broker answers.", source.is_up)
        yield gauge("source_lag_messages", "Messages in the topic that are not read yet.", source.lag)
        yield counter(
            "source_deleted", "Messages that the broker deleted before they were read.", source.deleted
        )
        yield counter("commit_failures", "Offset commits that Kafka refused.", source.failed_commits)
        yield gauge(
            "last_record_timestamp_seconds", "When the last message was read.", self._status.last_record
        )

    def _flows(self) -> Iterator[Metric]:
        pipeline = self._status.pipeline
        engine, timeline = pipeline.engine, pipeline.engine.timeline
        stitcher = pipeline.timeline.stitcher
        sizes = engine.sizes | {"stitching": stitcher.waiting.height}
        evictions = engine.evictions | {"stitching": stitcher.crowded_out}
        yield counter("stitched_flows", "Flows made of two one-way records.", stitcher.pairs)
        yield counter("flows", "Flows scored.", engine.flows)
        yield counter(
            "rejected",
            "Records sent to the dead-letter output.",
            {r: pipeline.rejected[r] for r in REJECTION_REASONS},
            "reason",
        )
        yield counter(
            "skipped", "Sensor records that are not flows.", {"not_a_flow": 0, **pipeline.skipped}, "reason"
        )
        yield gauge(
            "flow_clock_timestamp_seconds",
            "The flow clock.",
            None if timeline.clock == NO_TIME else timeline.clock / SECOND,
        )
        yield counter(
            "time_outliers", "Flows that ended over an hour away from the flow clock.", timeline.outliers
        )
        yield counter("time_jumps", "Times that the flow clock began a new epoch.", timeline.epoch)
        yield gauge("state_entries", "Entries in each table of state.", sizes, "table")
        yield counter("evictions", "Live entries dropped from a full table.", evictions, "table")

    def _scorers(self) -> Iterator[Metric]:
        source, scored = self._status.source, self._status.pipeline.scored
        if not scored:
            return
        yield _info("correlator", "Where the correlator reads its batches.", scored_topic=source.topic)
        yield counter("repeated_flows", "Flows that came again, and were dropped.", scored.repeated)
        yield counter("refused_flows", "Flows from scorers with another model.", scored.refused)
        yield counter("gap_messages", "Input messages that never came from a scorer.", scored.missed)

    def _findings(self) -> Iterator[Metric]:
        engine = self._status.pipeline.engine
        correlator = engine.correlator
        yield counter("alerts", "Alerts raised.", engine.alerts, "detector")
        yield counter(
            "uncorrelated_alerts",
            "Alerts whose flow lacks what pairing needs.",
            correlator.uncorrelated,
            "reason",
        )
        yield counter(
            "incidents",
            "Incidents reported at a severity for the first time.",
            correlator.incidents.reached,
            "severity",
        )
        yield gauge(
            "open_incidents",
            "Incidents that are open now.",
            correlator.incidents.open_by_severity(),
            "severity",
        )

    def _operation(self) -> Iterator[Metric]:
        status, upkeep = self._status, self._status.upkeep
        yield from _reloads(status)
        yield counter(
            "checkpoint_cpu_seconds", "CPU time spent on the store.", status.checkpoint_seconds, "part"
        )
        yield counter("expired", "Rows that retention removed from the store.", upkeep.expired, "table")
        silences = status.pipeline.engine.silences
        yield counter("silenced_alerts", "Alerts that a silence muted.", silences.total)
        yield gauge("verdicts", "Stored incidents by an analyst's verdict.", upkeep.verdicts, "verdict")
        judged = sum(upkeep.verdicts.values())
        yield gauge(
            "incident_precision",
            "The share of verdicts that are true.",
            upkeep.verdicts["true"] / judged if judged else None,
        )
        yield gauge(
            "notifications_queued", "Notifications that wait for a receiver.", upkeep.queued, "receiver"
        )
        attempts = CounterMetricFamily(
            "flowweir_notifications", "Attempts to notify a receiver.", labels=["receiver", "result"]
        )
        for name, courier in status.couriers.items():
            for result, count in courier.results.items():
                attempts.add_metric([name, result], count)
        yield attempts

    def _model(self) -> Iterator[Metric]:
        engine = self._status.pipeline.engine
        bundle = engine.bundle
        rolling: Confusion = engine.outcomes.rolling
        yield counter(
            "labelled_flows", "Labelled flows by the model's outcome.", vars(engine.outcomes.total), "outcome"
        )
        yield gauge(
            "window_labelled_flows", "Labelled flows in the rolling window.", vars(rolling), "outcome"
        )
        yield gauge("false_alarm_rate", "FP / (FP + TN) over the latest labelled flows.", rolling.far)
        yield gauge("recall", "TP / (TP + FN) over the latest labelled flows.", rolling.recall)
        yield gauge(
            "alert_rate",
            "The share of the latest flows on which the model alerted.",
            engine.outcomes.alert_rate,
        )
        yield gauge("threshold", "The score at which a flow alerts now.", engine.threshold)
        frozen = engine.frozen_outcomes
        yield gauge(
            "frozen_false_alarm_rate", "The false-alarm rate at the frozen threshold.", frozen.rolling.far
        )
        yield gauge("frozen_alert_rate", "The alert rate at the frozen threshold.", frozen.alert_rate)
        yield gauge("frozen_threshold", "The bundle's own threshold.", bundle.threshold)
        yield gauge(
            "budget_conversations",
            "Conversations that home hosts began in the last day.",
            engine.budget.conversations,
        )
        yield gauge(
            "model_misfit",
            "1 while over a quarter of them pass the frozen threshold.",
            engine.budget.is_misfit,
        )
        yield _info("model", "The running model and program.", **_identity(bundle))


def _drift(report: DriftReport) -> Iterator[Metric]:
    for reference, drift in report.references.items():
        name, rows = _DRIFT_NAMES[reference]
        yield gauge(
            f"{name}_ks", f"KS statistic of the latest flows against {rows}.", drift.by_feature, "feature"
        )
        yield gauge(f"{name}_ks_mean", f"Mean KS of the four common features against {rows}.", drift.mean)
    # NaN while the baseline is being learned, so that the set of series does not depend on how far it is.
    site = report.site or {
        name: Shift(nan, nan) for drift in report.references.values() for name in drift.by_feature
    }
    shifts = {feature: shift.ks for feature, shift in site.items()}
    limits = {feature: shift.limit for feature, shift in site.items()}
    yield gauge(
        "drift_site_ks", "KS statistic of the latest flows against the site's baseline.", shifts, "feature"
    )
    yield gauge("drift_site_limit", "The largest KS statistic that is usual on this site.", limits, "feature")


def registry_for(status: Status | ScorerStatus) -> CollectorRegistry:
    disable_created_metrics()
    registry = CollectorRegistry()
    if isinstance(status, ScorerStatus):
        registry.register(ScorerCollector(status))
    else:
        registry.register(DaemonCollector(status))
        registry.register(status.latency)
    ProcessCollector(registry=registry)
    return registry
