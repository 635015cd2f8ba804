"""Builds the `cpu` image without Docker, and starts each role from it: `python -m tests.operations.image DIR`.

It needs root and debootstrap. The steps come from deploy/Dockerfile, and the roles from deploy/compose.yaml. Each role
has a read-only root and a /tmp of its own, as under deploy/kubernetes. DIR keeps the Debian root for the next run.
"""

import secrets
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import urllib3
import yaml

from slapline.client.connection import Connection
from slapline.local import process
from slapline.local.process import Process
from slapline.local.servers import answers_ok, free_port, minio_server, postgres_server, redis_server
from tests.faults.samples import draw_captures
from tests.instances import variables, wait_for
from tests.operations.dockerfile import Builder

REPOSITORY = Path(__file__).resolve().parents[2]


def main(folder):
    folder.mkdir(exist_ok=True)
    image = Builder(REPOSITORY / "deploy/Dockerfile", REPOSITORY, folder).build("cpu")
    trial = folder / "trial"
    shutil.rmtree(trial, ignore_errors=True)
    captures = draw_captures(trial / "captures", {"transaction": 1, "card": 1, "pair": 1, "loose": 2})
    with ExitStack() as stack:
        servers = [make(trial, secrets.token_hex(16)) for make in (postgres_server, redis_server, minio_server)]
        stack.callback(process.stop, [server.process for server in servers])
        process.start([server.process for server in servers])
        urls = dict(zip(("database_url", "redis_url", "s3_url"), (server.url for server in servers), strict=True))
        port = free_port()
        env = variables(**urls, secret_key=secrets.token_hex(24), url=f"http://127.0.0.1:{port}")

        def command(*arguments):
            return image.command([*image.entrypoint, *arguments], env, [(trial / "captures", "/mnt")], read_only=True)

        def run(*arguments):
            return subprocess.run(command(*arguments), check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

        commands = _commands_of_the_cpu_image()
        print(run(*commands.pop("migrate")))
        commands["web"] += ["--host", "127.0.0.1", "--port", port]
        roles = [Process(name, command(*words), trial / f"logs/{name}.log") for name, words in commands.items()]
        stack.callback(process.stop, roles)
        process.start(roles)
        wait_for(lambda: answers_ok(f"{env['SLAPLINE_URL']}/healthz"), 600, f"the roles, whose logs are in {trial}")

        run("agency", "create", "Bureau")
        env["SLAPLINE_TOKEN"] = run("token", "create", "--agency", "Bureau")
        print(run("submit", "/mnt/inputs", "--out", "/tmp/out", "--nfiq2", "--crops", "wsq", "--type-14"))
        _use_the_api(env["SLAPLINE_URL"], env["SLAPLINE_TOKEN"], captures)
        print(run("check"))
        for role in roles:
            assert role.running and "Traceback" not in role.log.read_text(), f"see {role.log}"
        print("These roles ran from the image:", *commands)


def _commands_of_the_cpu_image():
    services = yaml.safe_load((REPOSITORY / "deploy/compose.yaml").read_text())["services"]
    return {name: each["command"] for name, each in services.items() if each["image"] == services["migrate"]["image"]}


def _use_the_api(url, token, captures):
    """A page, the results of the batch, an export and the one call."""
    assert urllib3.request("GET", url).status == 200
    api = Connection(url, token, 1, print)
    expected = [record for each in captures.values() for capture in each for record in capture.records.values()]
    found = list(api.items("batches/1/slaps"))
    assert _statuses(found) == _statuses(expected)
    assert any(finger["nfiq2"] for record in found for finger in record["fingers"])

    export = api.json("POST", "batches/1/exports", json={"crops": "jp2"})
    wait_for(lambda: api.json("GET", f"exports/{export['id']}")["state"] == "ready", 600)

    started = time.monotonic()
    answer = api.json("POST", "segment", fields=[("files", file) for file in captures["transaction"][0].files.items()])
    assert len(answer["results"]) == 4
    print(f"The first call of /segment took {time.monotonic() - started:.0f} s.")


def _statuses(records):
    return {(record["source"], record["part"]): record["status"] for record in records}


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
