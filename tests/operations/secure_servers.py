"""Servers as an agency would run them: apart from the platform, behind TLS and a password."""

import os
import secrets
from contextlib import contextmanager
from functools import partial

import trustme
import urllib3

from slapline.local import process, programs
from slapline.local.process import Process
from slapline.local.servers import (
    LOOPBACK,
    Server,
    answers_ok,
    free_port,
    minio_server,
    postgres_server,
    redis_answers,
    redis_server,
)


@contextmanager
def secure_servers(folder, host=LOOPBACK, store="minio"):
    """Runs the three servers on `host`, and gives the settings that reach them."""
    authority = trustme.CA()
    folder.mkdir()
    ca_file = folder / "authority.pem"
    authority.cert_pem.write_to_path(ca_file)
    pem = authority.issue_cert(host).private_key_and_cert_chain_pem.bytes()
    makers = {"database_url": _postgres, "redis_url": _redis, "s3_url": _minio if store == "minio" else _seaweedfs}
    servers = {name: make(folder, host, pem, ca_file) for name, make in makers.items()}
    processes = [server.process for server in servers.values()]
    try:
        process.start(processes)
        yield {"s3_ca_file": ca_file, **{name: server.url for name, server in servers.items()}}
    finally:
        process.stop(processes, seconds=1)


def _postgres(folder, host, pem, ca_file):
    plain = postgres_server(folder, secrets.token_hex(16))
    home = plain.process.cwd
    (home / "pg_hba.conf").write_text("hostssl all all all scram-sha-256\n")
    for name in ("server.crt", "server.key"):
        (home / name).write_bytes(pem)
        (home / name).chmod(0o600)
        os.chown(home / name, home.stat().st_uid, -1)
    plain.process.command += ["--ssl=on", f"--listen-addresses={','.join({LOOPBACK, host})}"]
    return Server(plain.process, f"{plain.url.replace(LOOPBACK, host)}?sslmode=verify-full&sslrootcert={ca_file}")


def _redis(folder, host, pem, ca_file):
    plain = redis_server(folder, secrets.token_hex(16))
    (plain.process.cwd / "server.pem").write_bytes(pem)
    port = urllib3.util.parse_url(plain.url).port
    plain.process.command += (
        f"--bind {host} --port 0 --tls-port {port} --tls-auth-clients no "
        "--tls-cert-file server.pem --tls-key-file server.pem"
    ).split()
    url = f"{plain.url.replace(LOOPBACK, host).replace('redis:', 'rediss:')}?ssl_ca_certs={ca_file}"
    plain.process.answers = partial(redis_answers, url)
    return Server(plain.process, url)


def _minio(folder, host, pem, ca_file):
    plain = minio_server(folder, secrets.token_hex(16))
    certificates = plain.process.cwd / "certs"
    certificates.mkdir()
    key, marker, certificate = pem.partition(b"-----BEGIN CERTIFICATE")
    (certificates / "private.key").write_bytes(key)
    (certificates / "public.crt").write_bytes(marker + certificate)
    plain.process.command = [str(word).replace(LOOPBACK, host) for word in plain.process.command]
    url = plain.url.replace(LOOPBACK, host).replace("http:", "https:")
    plain.process.answers = partial(
        answers_ok, f"https://{urllib3.util.parse_url(url).netloc}/minio/health/cluster", ca_file
    )
    return Server(plain.process, url)


def _seaweedfs(folder, host, pem, ca_file):
    """With the options of deploy/compose.yaml, but for its ports and TLS."""
    home, password = folder / "seaweedfs", secrets.token_hex(16)
    home.mkdir()
    (home / "server.pem").write_bytes(pem)
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = (
        f"-dir=. -ip={LOOPBACK} -ip.bind={LOOPBACK} -master.telemetry=false -master.peers=none -volume.max=0 "
        f"-s3 -s3.ip.bind={host} "
        "-s3.cert.file=server.pem -s3.key.file=server.pem -s3.port.iceberg=0 -master.volumeSizeLimitMB=100"
    ).split()
    address = f"{host}:{ports['s3.port']}"
    weed = Process(
        "seaweedfs",
        [programs.install("seaweedfs=4.18") / "bin/weed", "server", *options, *(f"-{k}={v}" for k, v in ports.items())],
        folder / "logs/seaweedfs.log",
        env={"AWS_ACCESS_KEY_ID": "slapline", "AWS_SECRET_ACCESS_KEY": password},
        cwd=home,
        answers=partial(answers_ok, f"https://{address}/healthz", ca_file),
    )
    return Server(weed, f"https://slapline:{password}@{address}/slapline")
