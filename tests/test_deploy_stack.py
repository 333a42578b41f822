"""The Compose file's own commands, as processes, with real Mosquitto and Prometheus."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import aiomqtt
import pytest
from conftest import Cli
from desk_harness import free_port, wait_for
from test_deploy import DASHBOARDS, compose_services, copy_deploy

AGENTS = ("q-learning", "dqn", "ppo", "sac", "momentum", "buy-and-hold", "join-best")
PATIENCE = 240


def fetch(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
            return json.load(response)
    except OSError:
        return {}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


class Stack:
    """Stands in for Docker: it gives each container's paths and ports a place on this machine."""

    def __init__(self, folder, program):
        self.folder, self.processes = folder, []
        self.broker, self.monitor, self.prometheus = free_port(), free_port(), free_port()
        deploy = copy_deploy(folder)
        self.passwords = dict(line.split("=") for line in (deploy / ".env").read_text().split())
        # As root, Mosquitto would change user and then be unable to read the test's folder.
        listener = f"listener {self.broker} 127.0.0.1\nuser root"
        edit(deploy / "mosquitto/mosquitto.conf", "listener 1883", listener)
        edit(deploy / "prometheus/prometheus.yml", "monitor:8400", f"127.0.0.1:{self.monitor}")
        edit(deploy / "desk.toml", "[market]", "[rehearsal]\nsteps = 20_000\n[market]")
        self.services = compose_services(program, deploy / "compose.yaml")
        del self.services["grafana"]
        self.metrics_ports = {name: free_port() for name in self.services}
        tools = [Path(sys.executable), Path(program("mosquitto")), Path(program("mosquitto_sub"))]
        self.path = os.pathsep.join([*(str(tool.parent) for tool in tools), os.environ["PATH"]])
        self.entrypoints = {
            "mosquitto": [],
            "prometheus": [
                program("prometheus"),
                f"--web.listen-address=127.0.0.1:{self.prometheus}",
            ],
        }

    def local(self, name, text):
        places = {"0.0.0.0": "127.0.0.1", "//mosquitto": "//127.0.0.1", "1883": self.broker}
        places |= {"8400": self.monitor, "9100": self.metrics_ports[name]}
        for volume in self.services[name].get("volumes", ()):
            source = self.folder / volume["source"]
            places[volume["target"]] = source
            if volume["type"] == "volume":
                source.mkdir(exist_ok=True)
        words = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        return re.sub(rf"(?:{words})(?!\w)", lambda found: str(places[found[0]]), text)

    def environment(self, name):
        own = self.services[name].get("environment", {})
        local = {k: self.local(name, v) if "BROKER" in k else v for k, v in own.items()}
        return os.environ | {"PATH": self.path, "TMPDIR": str(self.folder)} | local

    def spawn(self, name, command, environment):
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(
                command, env=environment, cwd=self.folder, stdout=log, stderr=log
            )
        self.processes.append((name, process))

    def start(self, name):
        command = [self.local(name, word) for word in self.services[name]["command"]]
        self.spawn(name, self.entrypoints.get(name, ["tickdesk"]) + command, self.environment(name))

    def is_healthy(self, name):
        kind, *words = self.services[name]["healthcheck"]["test"]
        words = [self.local(name, word).replace("$$", "$") for word in words]
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=self.environment(name), timeout=60).returncode == 0

    def accounts(self):
        for name, process in self.processes:
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()
        return {a["name"]: a for a in fetch(self.monitor, "/state").get("accounts", ())}

    def query(self, expression):
        # Grafana's own interval is four scrapes; a longer one bears a loaded machine.
        query = urlencode({"query": expression.replace("$__rate_interval", "1m")})
        series = fetch(self.prometheus, f"/api/v1/query?{query}").get("data", {}).get("result", ())
        return [one for one in series if one["value"][1] != "NaN"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, program):
    stack = Stack(tmp_path_factory.mktemp("stack"), program)
    try:
        for name in stack.services:
            stack.start(name)

        def all_have_traded():
            accounts = stack.accounts()
            return all(accounts.get(name, {}).get("fills") for name in AGENTS)

        wait_for(all_have_traded, PATIENCE)
        yield stack
    finally:
        for _, process in stack.processes:
            process.kill()
            process.wait()


def test_the_health_checks_pass(stack):
    # Prometheus's check is wget, which its image has and this machine may not.
    assert [
        name for name in stack.services.keys() - {"prometheus"} if not stack.is_healthy(name)
    ] == []


def test_the_monitor_answers_to_its_name_in_the_stack(stack):
    url = f"http://127.0.0.1:{stack.monitor}/targets"
    with urlopen(Request(url, headers={"Host": "monitor:8400"})) as response:
        names = {group["labels"]["service"] for group in json.load(response)}
    assert names >= {"market", "execution", "monitor", *AGENTS}


def test_the_ledger_passes_its_audit(stack):
    done = Cli(stack.folder).run("audit", "run/run")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_guest_joins_and_prometheus_finds_it(stack):
    command = [*Cli.command, "join", "guest=random", "--broker", f"mqtt://127.0.0.1:{stack.broker}"]
    password = {"TICKDESK_PASSWORD": stack.passwords["GUEST_PASSWORD"]}
    stack.spawn("guest", command, os.environ | password)
    wait_for(lambda: stack.accounts().get("guest", {}).get("fills"), PATIENCE)
    wait_for(lambda: stack.query('tickdesk_account_fills_total{agent="guest"} > 0'), PATIENCE)
    wait_for(lambda: stack.query('up{service="guest"} == 1'), PATIENCE)


def test_every_query_of_every_panel_returns_data(stack):
    queries = {
        query["expr"]
        for dashboard in DASHBOARDS.values()
        for panel in dashboard["panels"]
        for query in panel["targets"]
        if sys.platform == "linux" or "tickdesk_process_" not in query["expr"]
    }

    def all_answered():
        for query in list(queries):
            if any(stack.query(query.replace("$agent", agent)) for agent in ("ppo", "dqn")):
                queries.remove(query)
        return not queries

    try:
        wait_for(all_answered, PATIENCE)
    finally:
        assert not queries
    (variable,) = DASHBOARDS["agent.json"]["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert {series["metric"][label] for series in stack.query(metric)} >= set(AGENTS)


def test_every_alert_reads_series_that_exist(stack):
    (group,) = fetch(stack.prometheus, "/api/v1/rules")["data"]["groups"]
    assert len(group["rules"]) == 9
    for rule in group["rules"]:
        selectors = re.findall(r"\b(?:tickdesk_\w+|up)(?:{.*?})?", rule["query"])
        assert selectors
        wait_for(lambda selectors=selectors: all(map(stack.query, selectors)), PATIENCE)


async def test_the_broker_wants_a_password_and_keeps_the_market_from_agents(stack):
    for login in ({}, {"username": "market", "password": stack.passwords["GUEST_PASSWORD"]}):
        with pytest.raises(aiomqtt.MqttCodeError):
            await aiomqtt.Client("127.0.0.1", stack.broker, **login).__aenter__()
    login = {"username": "guest", "password": stack.passwords["GUEST_PASSWORD"]}
    heard = []
    async with aiomqtt.Client("127.0.0.1", stack.broker, **login) as client, asyncio.timeout(60):
        await client.subscribe("#")
        async for message in client.messages:
            heard.append(message.topic.value.removeprefix("tickdesk/main/"))
            if heard.count("round") == 12:
                break
    assert set(heard) <= {"round", "heartbeat/execution", "welcome/guest"}
