"""A stand-in for `docker`, which notes its calls in $MOCK_FOLDER and reaches no engine.

`compose up` reads the real Compose file, and starts a real Prometheus as it says. Grafana is a
folder served over HTTP. $MOCK_FAULT is `engine`, `up`, `network` or `slow-pull`.
With $MOCK_DESKTOP it is a Docker Desktop, whose name for the host is played by `localhost`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

folder, fault, words = Path(os.environ["MOCK_FOLDER"]), os.environ.get("MOCK_FAULT"), sys.argv[1:]
verb = words[0] if words[0] != "compose" else next(w for w in words if w in ("pull", "up", "down"))
pids = folder / "pids"


def start(*command):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with pids.open("a") as file:
        print(subprocess.Popen(command, start_new_session=True, **quiet).pid, file=file)


def services():
    reader = [os.environ["MOCK_COMPOSE"], *words[1 : words.index(verb)], "config", "--format=json"]
    return json.loads(subprocess.check_output(reader))["services"]


desktop = "MOCK_DESKTOP" in os.environ
if verb == "info":
    print(f" Operating System: {'Docker Desktop' if desktop else 'Debian'}")
else:
    prometheus, grafana = map(services().get, ("prometheus", "grafana"))
if verb == "up" and not fault:
    for volume in (*prometheus["volumes"], *grafana["volumes"]):
        for path in (source := Path(volume["source"]), *source.rglob("*")):
            assert path.stat().st_mode & 0o004, f"{path}: permission denied"
    for volume in prometheus["volumes"]:
        text = Path(volume["source"]).read_text().replace("host.docker.internal", "localhost")
        (folder / Path(volume["target"]).name).write_text(text)
    settings = grafana["environment"]
    if desktop:
        (own,), (grafanas,) = prometheus["ports"], grafana["ports"]
        prometheus["command"] += [f"--web.listen-address={own['host_ip']}:{own['published']}"]
        address = (grafanas["host_ip"], grafanas["published"])
    else:
        assert prometheus["network_mode"] == grafana["network_mode"] == "host"
        address = (settings["GF_SERVER_HTTP_ADDR"], settings["GF_SERVER_HTTP_PORT"])
    command = [
        word.replace("=/etc/prometheus/", f"={folder}/").replace("=/prometheus", f"={folder}/data")
        for word in prometheus["command"]
    ]
    start(os.environ["MOCK_PROMETHEUS"], *command)
    (folder / "api").mkdir(exist_ok=True)
    (folder / "api" / "health").write_text('{"database": "ok"}')
    (folder / "api" / "source").write_text(json.dumps(settings["PROMETHEUS_URL"]))
    start(sys.executable, "-m", "http.server", "--directory", str(folder), "--bind", *address)
if verb == "down" and pids.exists():
    for pid in pids.read_text().split():
        os.kill(int(pid), signal.SIGKILL)
    pids.unlink()
with (folder / "calls").open("a") as file:
    print(verb, file=file)
if (verb, fault) == ("pull", "slow-pull"):
    time.sleep(600)
if (verb, fault) == ("up", "up"):
    sys.exit("Error response from daemon: no space left on device")
sys.exit((verb, fault) == ("info", "engine"))
