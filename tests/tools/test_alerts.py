"""The alert rules, as promtool evaluates them. tests/system checks that their metrics exist."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

TOP = Path(__file__).parents[2]
RULES = TOP / "deploy/prometheus/alerts.yml"
DAY = 86400
# A series for each minute of four hours.
HEALTHY = {
    "up": "1x240",
    "bulkhead_daemon_up": "1x240",
    "bulkhead_storage_size_bytes": "100x240",
    "bulkhead_storage_available_bytes": "16x240",
    "bulkhead_storage_paused_sandboxes": "0x240",
    "bulkhead_certificate_expiry_timestamp_seconds": f"{15 * DAY}x240",
    "bulkhead_audit_writable": "1x240",
    "bulkhead_audit_backlog": "1x240",
    "bulkhead_audit_intact": "1x240",
    "bulkhead_failing_sinks": "0x240",
    "bulkhead_drifting_processes": "0x240",
    "bulkhead_check_timestamp_seconds": "0+60x200",
    "bulkhead_queue_refusals_total": "7x240",
    'bulkhead_engine_info{engine="firecracker"}': "1x240",
    'bulkhead_confinement_waived{part="cgroups"}': "0x240",
}
CASES = [
    ({}, []),
    ({"up": "0x240"}, ["ApiDown"]),
    ({"bulkhead_daemon_up": "1x200 0x40"}, ["DaemonDown"]),
    ({"bulkhead_daemon_up": "1x239 0"}, []),
    ({"bulkhead_storage_available_bytes": "14x240"}, ["StorageLow"]),
    ({"bulkhead_storage_available_bytes": "4x240"}, ["StorageLow", "StorageFull"]),
    ({"bulkhead_certificate_expiry_timestamp_seconds": f"{13 * DAY}x240"}, ["CertificateExpiring"]),
    ({"bulkhead_storage_paused_sandboxes": "0x200 2x40"}, ["WritersPaused"]),
    ({"bulkhead_audit_writable": "0x240"}, ["AuditFailing"]),
    ({"bulkhead_audit_backlog": "0+1x240"}, ["AuditFailing"]),
    ({"bulkhead_failing_sinks": "0x200 1x40"}, ["SinkFailing"]),
    ({"bulkhead_audit_intact": "0x200"}, ["AuditDamaged"]),
    ({"bulkhead_drifting_processes": "0x100 2x100"}, ["PrivilegeDrift"]),
    ({"bulkhead_check_timestamp_seconds": "0x240"}, ["CheckMissing"]),
    ({"bulkhead_queue_refusals_total": "0+1x240"}, ["Overloaded"]),
    ({'bulkhead_engine_info{engine="qemu-kvm"}': "1x240"}, []),
    ({'bulkhead_engine_info{engine="qemu-tcg"}': "1x240"}, ["Emulated"]),
    ({'bulkhead_confinement_waived{part="cgroups"}': "1x240"}, ["ConfinementWaived"]),
]


def promtool(*arguments):
    command = [os.environ.get("PROMTOOL", "promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_rule_is_well_formed_tested_and_explained():
    promtool("check", "rules", RULES)
    names = {rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
    assert names == {f"Bulkhead{name}" for _, firing in CASES for name in firing}
    manual = (TOP / "docs/operations.md").read_text()
    assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(("changes", "firing"), CASES)
def test_exactly_the_right_alerts_fire(tmp_path, changes, firing):
    series = [
        {"series": name if "{" in name else f'{name}{{job="bulkhead"}}', "values": values}
        for name, values in (HEALTHY | changes).items()
    ]
    query = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "4h",
        "exp_samples": [{"labels": f'{{alertname="Bulkhead{n}"}}', "value": 1} for n in firing],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yml")
