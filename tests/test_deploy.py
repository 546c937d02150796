"""What can be checked of the container and systemd files without Docker or a running systemd."""

import json
import re
import sys

import pytest

from flowweir.config import load_config
from tests.monitoring import DEPLOY, load, tool


def composed(*files):
    options = [f"--file={DEPLOY / name}" for name in ("compose.yaml", *files)]
    return json.loads(tool("docker-compose", *options, "config", "--format", "json").stdout)["services"]


@pytest.fixture(scope="module", params=[(), ("compose.scale.yaml",)], ids=["single", "scaled"])
def services(request):
    return composed(*request.param)


def test_the_scaled_stack_has_scorers_that_prometheus_finds_and_one_correlator():
    single, scaled = composed(), composed("compose.scale.yaml")
    scorer, command = scaled["scorer"], single["flowweir"]["command"]
    assert scaled["flowweir"]["command"] == [*command, "--role", "correlate"]
    assert scorer["command"] == [*command, "--role", "score"]
    assert scorer["volumes"] == scaled["flowweir"]["volumes"]  # The same config and model.
    assert "ports" not in scorer  # Only one could have the host's.
    assert 1 < scorer["scale"] <= int(scaled["kafka"]["environment"]["KAFKA_NUM_PARTITIONS"])
    (found,) = load("prometheus/prometheus.yml")["scrape_configs"][1]["dns_sd_configs"]
    assert found["names"] == ["scorer"]
    assert load_config(DEPLOY / "flowweir.toml").listen == f"0.0.0.0:{found['port']}"


def test_ports_bind_to_loopback(services):
    assert {port.get("host_ip") for s in services.values() for port in s.get("ports", [])} == {"127.0.0.1"}
    assert not [name for name, service in services.items() if service.get("network_mode") == "host"]


def test_images_are_pinned_to_a_release(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^FROM (?!base\b)(\S+)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    assert images
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []


def test_state_is_on_a_volume_and_files_from_the_checkout_are_read_only(services):
    for name, service in services.items():
        assert [mount for mount in service["volumes"] if mount["type"] == "volume"], name
        for mount in service["volumes"]:
            # Docker would make an empty folder in place of a missing file.
            assert mount["type"] == "volume" or (mount["read_only"] and (DEPLOY / mount["source"]).exists())


def test_the_services_name_each_other_at_the_ports_they_serve(services):
    def address(name):
        return f"{name}:{services[name]['ports'][0]['target']}"

    config, prometheus = load_config(DEPLOY / "flowweir.toml"), load("prometheus/prometheus.yml")
    (source,) = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert f"://{config.kafka}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert config.listen.replace("0.0.0.0", "flowweir") == address("flowweir")
    assert prometheus["scrape_configs"][0]["static_configs"] == [{"targets": [address("flowweir")]}]
    assert prometheus["alerting"]["alertmanagers"][0]["static_configs"] == [
        {"targets": [address("alertmanager")]}
    ]
    assert source["url"] == f"http://{address('prometheus')}"
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]


def test_grafana_opens_on_the_dashboard_and_has_no_account(services):
    settings = services["grafana"]["environment"]
    (provider,) = load("grafana/provisioning/dashboards/flowweir.yml")["providers"]
    folder, name = settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"].rsplit("/", 1)
    (mount,) = (mount for mount in services["grafana"]["volumes"] if mount["target"] == folder)
    assert provider["options"]["path"] == folder
    assert (DEPLOY / mount["source"] / name).is_file()
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_ANALYTICS_REPORTING_ENABLED"] == "false"


def test_the_image_does_not_run_as_root():
    last_stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert int(re.findall(r"^USER (\d+)", last_stage, re.MULTILINE)[-1]) > 0


def test_systemd_accepts_the_unit_and_rates_it_hardened(tmp_path):
    unit = tmp_path / "flowweir.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/flowweir/bin/flowweir", sys.executable))  # It must exist.
    # A misspelt setting is only a warning.
    assert unit.name not in tool("systemd-analyze", "verify", unit).stderr
    tool("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
