"""The alerts, evaluated by promtool on a sample a minute."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import CollectorRegistry

from asched_services.runtime import metrics

RULES = Path(__file__).parents[2] / "services/deploy/alerts.yml"
ALERTS = {rule["alert"] for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]}
ZERO, ONE, RISING, MANY, ONE_STEP = "0x30", "1x30", "0+60x30", "2000x30", "0x25 1x4"


def of(service, name, labels=""):
    return f'{name}{{job="asched",instance="{service}",service="{service}",{labels}}}'


NO_BRIDGE = {
    **{of(service, "asched_active"): ONE for service in ("intake", "nodes", "queue", "worker", "binder")},
    of("binder", "asched_log_position"): RISING,
    of("binder", "asched_proposed_total"): ZERO,
}
HEALTHY = NO_BRIDGE | {
    of("bridge", "asched_active"): ONE,
    of("bridge", "rest_client_requests_total", 'code="201"'): RISING,
    of("bridge", "rest_client_requests_total", 'code="409"'): RISING,
    of("bridge", "asched_bridge_unreadable_total", 'kind="Node"'): ZERO,
}
KUBE_SCHEDULER = {
    'scheduler_pending_pods{job="kube-scheduler",instance="a",queue="active"}': MANY,
    'scheduler_schedule_attempts_total{job="kube-scheduler",instance="a",result="error"}': RISING,
    'rest_client_requests_total{job="kube-scheduler",instance="a",code="500"}': "0+6000x30",
}
FAULTS = [
    ("AschedServiceDown", {of("queue", "asched_active"): ZERO}),
    ("AschedStalled", {of("queue", "scheduler_pending_pods", 'queue="active"'): ONE}),
    ("AschedLogSilent", {of("binder", "asched_log_position"): ONE}),
    ("AschedLogFilling", {of("binder", "asched_log_fill_ratio"): "0.75x30"}),
    ("AschedInboxClosed", {of("queue", "asched_inbox_closed"): ONE}),
    ("AschedDecisionsUnpublished", {of("binder", "asched_unpublished_decisions"): MANY}),
    ("AschedConfigurationMismatch", {of("binder", "asched_configuration_mismatches_total"): RISING}),
    ("AschedAttemptsFailing", {of("worker", "scheduler_schedule_attempts_total", 'result="error"'): ONE_STEP}),
    ("AschedConflicts", {of("binder", f"asched_{name}_total"): RISING for name in ("conflicts", "proposed")}),
    ("AschedRestarting", {of("binder", "asched_restarts_total"): RISING}),
    ("AschedNodesSilent", {of("nodes", "asched_silent_nodes"): ONE}),
    ("AschedBridgeDown", {of("bridge", "asched_active"): ZERO}),
    ("AschedBridgeDown", {of("bridge", "asched_active"): "1x5 stale"}),
    ("AschedBridgeRequestsFailing", {of("bridge", "rest_client_requests_total", 'code="403"'): RISING}),
    ("AschedBridgeBacklog", {of("bridge", "asched_bridge_backlog"): MANY}),
    ("AschedBridgeReleasing", {of("bridge", "asched_bridge_binds_total", 'result="released"'): RISING}),
    ("AschedBridgeUnreadable", {of("bridge", "asched_bridge_unreadable_total", 'kind="Pod"'): ONE_STEP}),
    ("AschedBridgeUnreadable", {of("bridge", "asched_bridge_unreadable_total", 'kind="Pod"'): ONE}),
]


def case(series, *alerts):
    firing = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "30m", "exp_samples": firing}],
    }


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, which `make test` gets on Debian")
def test_each_fault_fires_its_alert_alone_and_kube_scheduler_fires_none(tmp_path):
    cases = [case(NO_BRIDGE), case(HEALTHY), case(HEALTHY | KUBE_SCHEDULER)]
    cases += [case(HEALTHY | series, alert) for alert, series in FAULTS]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    result = subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_fault():
    assert {alert for alert, _ in FAULTS} == ALERTS


def test_the_counters_that_bridge_alerts_use_exist_from_the_start(monkeypatch):
    monkeypatch.setattr(metrics, "REGISTRY", registry := CollectorRegistry())
    metrics.export("bridge")
    assert registry.get_sample_value("asched_bridge_binds_total", {"result": "released"}) is not None
    assert registry.get_sample_value("asched_bridge_unreadable_total", {"kind": "PersistentVolume"}) is not None
