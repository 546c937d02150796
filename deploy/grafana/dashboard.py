"""What the dashboard shows. After a change, run `python -m deploy.grafana.dashboard` in the checkout's root.

A panel is a title, a Grafana unit, a sentence of help and its queries. Every metric is narrowed to the chosen
daemon, but for the scorers' own.
"""

from pathlib import Path

from deploy.grafana.panels import graph, number, render

JSON = Path(__file__).parent / "dashboards" / "flowweir.json"
FAR_BUDGET, MEAN_KS_LIMIT = 0.01, 0.25  # As in the rules.
NO_LABELS, NO_ATTACKS, TOO_FEW = "no labels", "no labelled attacks", "too few flows"
NO_SCORERS = "not scaled out"


def rate(counter: str) -> str:
    return f"rate({counter}[$__rate_interval])"


def latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('flowweir_latency_seconds_bucket')})"


def by_scorer(query: str) -> dict[str, str]:
    """Only the scorers that feed the chosen daemon."""
    own = "flowweir_scorer_info and on (scored_topic) flowweir_correlator_info"
    return {"{{instance}}": f"{query} and on (instance) ({own})"}


# fmt: off
RUNNING = [
    [
        number("Daemon", "none", "Whether Prometheus can scrape the daemon.",
               "up", states=("down", "running")),
        number("Kafka", "none", "Whether the broker answers; a quiet topic still counts as connected.",
               "flowweir_source_up", states=("down", "connected")),
        number("Since the last record", "s", "How long ago the daemon last read a message.",
               "clamp_min(time() - flowweir_last_record_timestamp_seconds, 0)", "none yet", bad_from=600),
        number("Rules firing", "short", "Prometheus alerts about this daemon; Alertmanager says what to do.",
               'count(ALERTS{alertstate="firing"}) or 0 * count(up)', bad_from=1),
    ],
    [
        graph("Throughput", "suffix: flows/s", "Flows scored each second.",
              {"flows": rate("flowweir_flows_total")}),
        graph("Lag", "short", "Messages in the topic that are not read yet; it should return to zero.",
              {"messages": "flowweir_source_lag_messages"}),
        graph("Latency", "s", "From a message's Kafka time stamp until its results are stored.",
              {"median": latency(0.5), "99th percentile": latency(0.99)}),
        graph("Rejections", "suffix: records/s", "Records that are not valid flows; see rejected.jsonl.",
              {"{{reason}}": rate("flowweir_rejected_total")}),
    ],
]

FOUND = [
    [
        graph("Alert rate by detector", "suffix: alerts/s", "Alerts each second, before they are joined.",
              {"{{detector}}": rate("flowweir_alerts_total")}),
        graph("Open incidents by severity", "short", "Incidents open now; `flowweir incidents` lists them.",
              {"{{severity}}": "flowweir_open_incidents"}),
        graph("New incidents by severity", "short", "Incidents that got there in the last 10 minutes.",
              {"{{severity}}": "round(increase(flowweir_incidents_total[10m]))"}),
    ],
]

TRUST = [
    [
        number("False-alarm rate", "percentunit", "FP / (FP + TN) over the latest labelled flows.",
               "flowweir_false_alarm_rate", NO_LABELS, bad_from=FAR_BUDGET),
        number("Alerts per flow", "percentunit", "The share of flows the model alerts on, labelled or not.",
               "flowweir_alert_rate", "no flows"),
        number("Recall", "percentunit", "TP / (TP + FN) over the latest labelled flows.",
               "flowweir_recall", NO_ATTACKS),
        number("Threshold", "none", "The model's score, from 0 to 1, at which a flow alerts.",
               "flowweir_threshold"),
        number("Model", "none", "It does not fit if a quarter of conversations pass its frozen threshold.",
               "1 - flowweir_model_misfit", states=("does not fit", "fits")),
        number("Mean KS", "none", "Distance from the benign reference: 0 is alike, 1 is no overlap.",
               "flowweir_drift_benign_ks_mean", TOO_FEW, bad_from=MEAN_KS_LIMIT),
    ],
    [
        graph("False-alarm rate over time", "percentunit", "Benign flows that alert; the line is the budget.",
              {"false alarms": "flowweir_false_alarm_rate",
               "at the frozen threshold": "flowweir_frozen_false_alarm_rate"}, NO_LABELS, limit=FAR_BUDGET),
        graph("Recall over time", "percentunit", "Labelled attack flows that the model alerts on.",
              {"recall": "flowweir_recall"}, NO_ATTACKS),
        graph("Threshold over time", "none", "The score at which a flow alerts, under each model that ran.",
              {"{{name}} {{id}}":
               "flowweir_threshold * on (instance) group_left (name, id) flowweir_model_info",
               "frozen": "flowweir_frozen_threshold"}),
        graph("Alert rate over time", "percentunit", "Flows that the model alerts on, labelled or not.",
              {"now": "flowweir_alert_rate", "at the frozen threshold": "flowweir_frozen_alert_rate"}),
    ],
    [
        graph("Mean KS over time", "none", "Over the four common features; a rule watches the benign line.",
              {"against benign rows": "flowweir_drift_benign_ks_mean",
               "against all training rows": "flowweir_drift_ks_mean"}, TOO_FEW, limit=MEAN_KS_LIMIT),
        graph("KS by feature", "none", "Against the benign reference; a large attack moves these too.",
              {"{{feature}}": "flowweir_drift_benign_ks"}, TOO_FEW),
        graph("Drift from this site's baseline", "none", "KS over its usual limit; above 1 it has drifted.",
              {"{{feature}}": "flowweir_drift_site_ks / flowweir_drift_site_limit"}, TOO_FEW, limit=1),
    ],
]

PEOPLE = [
    [
        number("Last reload", "none", "After a refused reload, the old config and model go on.",
               "flowweir_last_reload_successful", states=("refused", "applied")),
        number("Notifications waiting", "short", "Queued for receivers that have not taken them yet.",
               "sum(flowweir_notifications_queued) or vector(0)"),
        graph("Silenced alerts", "suffix: alerts/s", "Alerts that a silence muted.",
              {"silenced": rate("flowweir_silenced_alerts_total")}),
        graph("Verdicts", "short", "Stored incidents that an analyst marked true or false.",
              {"{{verdict}}": "flowweir_verdicts"}),
    ],
]

ROOM = [
    [
        graph("CPU", "percentunit", "The daemon's share of one core; near 100% it cannot go faster.",
              {"CPU": rate("process_cpu_seconds_total")}),
        graph("Memory", "bytes", "The daemon's resident memory.",
              {"resident": "process_resident_memory_bytes"}),
        graph("State", "short", "Entries in each of the daemon's bounded tables.",
              {"{{table}}": "flowweir_state_entries"}),
        graph("Evictions", "suffix: entries/s", "Live entries dropped from a full table, as under a flood.",
              {"{{table}}": rate("flowweir_evictions_total")}),
    ],
]

SCORERS = [
    [
        graph("Throughput by scorer", "suffix: flows/s", "Flows that each hands over, repeats included.",
              by_scorer(rate("flowweir_scorer_flows_total")), NO_SCORERS),
        graph("Lag by scorer", "short", "Messages in each scorer's partitions that it has not scored yet.",
              by_scorer("flowweir_scorer_lag_messages"), NO_SCORERS),
        graph("Partitions by scorer", "short", "Each scorer's share of the input; one with none is a spare.",
              by_scorer("flowweir_scorer_partitions"), NO_SCORERS),
        graph("Work done twice", "suffix: flows/s", "Repeats follow a rebalance; refusals, another model.",
              {"repeated": rate("flowweir_repeated_flows_total"),
               "refused": rate("flowweir_refused_flows_total")}, NO_SCORERS),
    ],
]
# fmt: on

SECTIONS = {
    "Is it running?": RUNNING,
    "What did it find?": FOUND,
    "Can the model be trusted?": TRUST,
    "Does it reach people?": PEOPLE,
    "Does it have room?": ROOM,
    "Do the scorers keep up?": SCORERS,
}

if __name__ == "__main__":
    JSON.write_text(render(SECTIONS))
