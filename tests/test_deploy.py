"""What can be said of deploy/ without running it."""

import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import yaml

from tickdesk.services.bus.messages import Topics

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"
DASHBOARDS = {
    path.name: json.loads(path.read_text()) for path in DEPLOY.glob("grafana/dashboards/*.json")
}


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_deploy(folder):
    """Return a copy with fresh passwords, so that a user's own are never read or changed."""
    copy = shutil.copytree(DEPLOY, folder / "deploy", ignore=shutil.ignore_patterns(".*"))
    run("sh", copy / "passwords.sh")
    return copy


def compose_services(program, file, **variables):
    command = (program("docker-compose"), "--file", file, "config", "--format", "json")
    return json.loads(run(*command, env=os.environ | variables))["services"]


def test_the_dashboards_are_what_their_code_makes(tmp_path):
    run(sys.executable, DEPLOY / "grafana" / "generate.py", tmp_path)
    made = {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()}
    assert made.keys() == {"desk.json", "agent.json", "health.json"}
    assert made == DASHBOARDS, "run deploy/grafana/generate.py"


@pytest.mark.parametrize("name", sorted(DASHBOARDS))
def test_each_panel_has_a_title_a_unit_an_id_and_a_place(name):
    provisioned = (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    (source,) = yaml.safe_load(provisioned)["datasources"]
    panels, cells = DASHBOARDS[name]["panels"], []
    assert len({panel["id"] for panel in panels}) == len(panels) > 0
    for panel in panels:
        assert panel["title"] and panel["fieldConfig"]["defaults"]["unit"]
        assert len({query["refId"] for query in panel["targets"]}) == len(panel["targets"]) > 0
        assert {part["datasource"]["uid"] for part in (panel, *panel["targets"])} == {source["uid"]}
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        assert x + w <= 24
        cells += [(column, row) for column in range(x, x + w) for row in range(y, y + h)]
    assert len(set(cells)) == len(cells)


def test_the_alert_rules(program):
    run(program("promtool"), "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    run(program("promtool"), "test", "rules", DEPLOY / "prometheus" / "alerts.test.yml")


def test_the_workflows(program):
    run(program("actionlint"), *(ROOT / ".github" / "workflows").glob("*.yml"))


def test_the_access_list_is_the_protocols():
    granted, user = defaultdict(lambda: defaultdict(list)), "%u"
    for line in (DEPLOY / "mosquitto" / "acl").read_text().splitlines():
        match line.split():
            case ["user", name]:
                user = name
            case ["pattern" | "topic", access, topic]:
                granted[user][access].append(topic)
    assert granted.keys() == {"%u", "market", "execution", "monitor", "supervisor"}
    assert granted["%u"].pop("readwrite") == ["tickdesk/%u/#"]
    for user, topics in granted.items():
        assert (topics["read"], topics["write"]) == Topics("+").allowed(user)


def test_passwords_are_private_distinct_and_kept(tmp_path):
    file = copy_deploy(tmp_path) / ".env"
    lines = file.read_text().splitlines()
    assert file.stat().st_mode & 0o777 == 0o600
    assert len({line.partition("=")[2] for line in lines}) == len(lines) > 5
    assert {len(line.partition("=")[2]) for line in lines} == {32}
    file.write_text("\n".join(lines[1:]) + "\n")
    run("sh", file.with_name("passwords.sh"))
    *kept, renewed = file.read_text().splitlines()
    assert kept == lines[1:]
    assert renewed.partition("=")[0] == lines[0].partition("=")[0] and renewed != lines[0]


def test_make_stack_writes_passwords_builds_starts_and_names_the_addresses(program, tmp_path):
    (deploy := copy_deploy(tmp_path)).joinpath(".env").unlink()
    run("chmod", "-R", "go-rwx", deploy)
    (mock := tmp_path / "docker").write_text(
        '#!/bin/sh\necho "$*" >>calls\n[ "$4" != port ] || echo "127.0.0.1:$6"\n'
    )
    mock.chmod(0o755)
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    make = (program("make"), "--file", "deploy/stack.mk", "stack")
    said = run(*make, cwd=tmp_path, env=os.environ | path)
    assert "Live page: http://127.0.0.1:8400\nGrafana: http://127.0.0.1:3000\n" in said
    calls = (tmp_path / "calls").read_text().replace("compose --file deploy/compose.yaml ", "")
    assert calls.splitlines()[:3] == ["info", "build", "up --detach --wait"]
    assert "MARKET_PASSWORD=" in (deploy / ".env").read_text()
    assert (deploy / ".env").stat().st_mode & 0o077 == 0
    for name, service in compose_services(program, deploy / "compose.yaml").items():
        for bind in (volume for volume in service.get("volumes", ()) if volume["type"] == "bind"):
            paths = (Path(bind["source"]), *Path(bind["source"]).rglob("*"))
            assert all(path.stat().st_mode & 0o004 for path in paths), name


def test_the_index_for_torch_reaches_the_image(program, tmp_path):
    file = copy_deploy(tmp_path) / "compose.yaml"
    services = compose_services(program, file, TORCH_INDEX="http://127.0.0.1/cpu")
    assert services["execution"]["build"]["args"] == {"TORCH_INDEX": "http://127.0.0.1/cpu"}


@pytest.mark.parametrize("name", ["compose.yaml", "compose.host.yaml", "compose.desktop.yaml"])
def test_no_website_is_answered_by_prometheus_or_grafana(program, tmp_path, name):
    services = compose_services(program, copy_deploy(tmp_path) / name, GRAFANA_PORT="3111")
    assert "--web.cors.origin=none" in services["prometheus"]["command"]
    grafana = services["grafana"]["environment"]
    told = [grafana[f"GF_SERVER_{key}"] for key in ("ENFORCE_DOMAIN", "DOMAIN", "ROOT_URL")]
    assert told == ["true", "127.0.0.1", "http://127.0.0.1:3111/"]


def test_the_stack_is_pinned_checked_and_on_loopback(program, tmp_path):
    services = compose_services(program, copy_deploy(tmp_path) / "compose.yaml")
    assert {"mosquitto", "market", "execution", "monitor", "prometheus", "grafana"} < {*services}
    for name, service in services.items():
        assert service["image"] == "tickdesk:local" or service["image"].count(".") == 2, name
        assert service["healthcheck"]["test"], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ())), name
        binds = [volume for volume in service.get("volumes", ()) if volume["type"] == "bind"]
        assert all(os.path.exists(bind["source"]) and bind["read_only"] for bind in binds), name
    grafana = services["grafana"]
    mounts = {volume["target"]: Path(volume["source"]) for volume in grafana["volumes"]}
    provider = mounts["/etc/grafana/provisioning/dashboards"] / "tickdesk.yml"
    folder = yaml.safe_load(provider.read_text())["providers"][0]["options"]["path"]
    home = Path(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert (mounts[folder] / home.relative_to(folder)).is_file()
