"""Tries every limit through the real command and a real platform, under caps: `python -m tests.operations.limits`."""

import base64
import contextlib
import gzip
import http.client
import itertools
import json
import os
import random
import resource
import shutil
import struct
import subprocess
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3
from PIL import Image

from slapline.services.accounts import agencies
from slapline.services.ingest import quota
from slapline.store.database import transaction
from tests.formats.samples import saved, tarred, zipped
from tests.formats.test_limits import PAST_A_LIMIT, nested
from tests.instances import SLAPLINE, Instance, configured, descendants, variables

MEMORY = 2 << 30
SECONDS = 120
UPLOAD = 200 << 30
QUOTA = 100_000_000
MIB = 1 << 20
ROLES = ("web", "ingest", "segment-1")


def zip_with_a_large_index():
    data = zipped({"x" * 60_000: b""})
    start, end = data.index(b"PK\1\2"), data.index(b"PK\5\6")
    index = data[start:end] * 2_300
    return data[:start] + index + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(index), start, 0)


def largest(mode, kind, **options):
    return lambda: saved(Image.new(mode, (20_000, 3_500), "white"), kind, **options)


def zip_of_the_largest_images():
    png = largest("L", "PNG", compress_level=1)()
    return zipped({f"{number}.png": png + bytes(number) for number in range(32)})


def tar_of_folders(count):
    folder = tarfile.TarInfo("folder")
    folder.type = tarfile.DIRTYPE
    return gzip.compress(folder.tobuf() * count + bytes(1024), 1)


# What to send, as bytes or as a sparse file's start and size, and words of its result.
FILES = PAST_A_LIMIT | {
    "index of a zip": (zip_with_a_large_index, "128 MiB"),
    "entries of a tar": (lambda: tar_of_folders(500_001), "500,000 entries"),
    "manifest.csv": (lambda: (b"file,subject\n", 257 * MIB), "256 MiB"),
    "file of 50 GiB": (lambda: (b"", 50 << 30), "256 MiB"),
    "at the limit: grey PNG": (largest("L", "PNG", compress_level=1), "no_finger"),
    "at the limit: RGBA PNG": (largest("RGBA", "PNG", compress_level=1), "no_finger"),
    "at the limit: grey JPEG 2000": (largest("L", "JPEG2000"), "no_finger"),
    "at the limit: file of 256 MiB": (lambda: (nested(0), 256 * MIB), "no_finger"),
    "at the limit: 32 grey PNGs in a zip": (zip_of_the_largest_images, "no_finger"),
    "at the limit: depth": (lambda: nested(3), "no_finger"),
    "name of 5,000 characters": (lambda: tarred({"n" * 5_000: b"?"}), "n" * 990),
}


def cap(pid=0):
    resource.prlimit(pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))


def noise(size, seed):
    """An image of about this size that no archive shrinks."""
    return saved(Image.new("L", (8, 8)), "PNG") + random.Random(seed).randbytes(size)


class Trials:
    def __init__(self, instance, folder):
        self.instance, self.folder, self.numbers = instance, folder, itertools.count()
        self.roles = {name: instance.children()[name] for name in ROLES}
        self.pids = [pid for role in self.roles.values() for pid in (role, *descendants(role))]
        for pid in self.pids:
            cap(pid)
        self.new_agency()

    def new_agency(self, quota_bytes=None):
        with transaction() as session:
            self.agency = agencies.create(session, None, f"Bureau {next(self.numbers)}")
            self.agency.quota_bytes = quota_bytes
        self.token = self.instance.run("token", "create", "--agency", self.agency.name)

    @contextlib.contextmanager
    def measured(self, name):
        """Prints the time, and the most memory that a process of the platform held."""
        for pid in self.pids:
            Path(f"/proc/{pid}/clear_refs").write_text("5")
        started = time.monotonic()
        yield
        seconds = time.monotonic() - started
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in self.pids]  # None may have died.
        peak = max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses)
        print(f"{name:50} {seconds:5.1f} s {peak >> 10:5} MiB", flush=True)
        assert seconds < SECONDS

    def command(self, name, *paths):
        """What it printed, and its results."""
        out = self.folder / f"out{next(self.numbers)}"
        env = self.instance.env | variables(token=self.token)
        words = [*SLAPLINE, name, *paths, "--out", out, "--jobs", "1"]
        done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=SECONDS, preexec_fn=cap)
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
        return done.stderr + "".join(path.read_text() for path in out.glob("results.jsonl"))

    def request(self, method, path, headers=(), body=None):
        """A body that is an iterator goes without a length, unless a header gives one."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.instance.port, SECONDS)) as connection:
            with contextlib.suppress(ConnectionError):  # The server hangs up on a body that it has refused.
                connection.request(method, path, body, {"Authorization": f"Bearer {self.token}", **dict(headers)})
            answer = connection.getresponse()
            return answer.status, answer.getheader("Location") or answer.read().decode()

    def batch(self):
        _, made = self.request("POST", "/api/v1/batches", {"Content-Type": "application/json"}, '{"name": "Limits"}')
        return made if made.startswith("/") else f"/api/v1/batches/{json.loads(made)['id']}"

    def announce(self, size):
        name = base64.b64encode(b"a.zip").decode()
        headers = {"Upload-Metadata": f"filename {name}"} | ({} if size is None else {"Upload-Length": str(size)})
        return self.request("POST", f"{self.batch()}/uploads", headers)

    def patch(self, location, body, **headers):
        headers |= {"Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
        return self.request("PATCH", location, headers, body)

    def post(self, files):
        body, kind = urllib3.encode_multipart_formdata([("files", file) for file in files])
        return self.request("POST", f"{self.batch()}/files", {"Content-Type": kind}, body)

    def stored(self):
        with transaction() as session:
            return quota.used_bytes(session, self.agency.id)

    def write(self, name, content):
        start, size = content if isinstance(content, tuple) else (content, len(content))
        (path := self.folder / name).write_bytes(start)
        os.truncate(path, size)
        return path


def expect(words, found):
    assert words in str(found), f"{words!r} is not in {str(found)[-2000:]}"


def try_files(trials):
    neighbour = trials.write("neighbour.png", nested(0))
    for name, (build, words) in FILES.items():
        path = trials.write(name if name.endswith(".csv") else "input", build())
        for command in ("segment", "submit"):
            with trials.measured(f"{command}: {name}"):
                results = trials.command(command, path, neighbour)
                expect(words, [line for line in results.splitlines() if "neighbour" not in line])
                expect('"source": "neighbour.png"', results)


def try_requests(trials):
    def endless(start=b"PK\3\4"):
        return itertools.chain([start], itertools.repeat(bytes(MIB)))

    with trials.measured("submit: archive of 201 GiB"):
        results = trials.command("submit", trials.write("input", (b"PK\3\4", 201 << 30)), trials.write("b.png", b"?"))
        expect("200 GiB", results)
        expect('"source": "b.png"', results)
    with trials.measured("tus: 200 GiB declared, a byte more, and no length"):
        assert [trials.announce(size)[0] for size in (UPLOAD, UPLOAD + 1, None)] == [201, 422, 422]
    with trials.measured("tus: a body longer than declared"):
        expect("too_long", trials.patch(trials.announce(20 * MIB)[1], bytes(64 * MIB)))
    with trials.measured("tus: a body with no length and no end"):
        expect("too_long", trials.patch(trials.announce(20 * MIB)[1], endless()))
    with trials.measured("tus: a Content-Length past 200 GiB"):
        assert trials.patch(trials.announce(UPLOAD)[1], endless(), **{"Content-Length": str(UPLOAD + 1)})[0] == 413
    with trials.measured("form: 65 MiB, 1,001 files, and no end"):
        assert trials.post([("a.png", bytes(65 * MIB))])[0] == trials.post([("a.png", b"?")] * 1_001)[0] == 413
        start = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=b"}
        assert trials.request("POST", f"{trials.batch()}/files", headers, endless(start))[0] == 413


def try_quota(trials):
    def loose():
        return [trials.post([(f"{n}.png", noise(7 * MIB, n))]) for n in range(20)]

    def declared():
        return trials.announce(QUOTA + 1)

    def expanding():
        small = {f"{n}.png": noise(100_000, n).ljust(4 * MIB, b"\0") for n in range(60)}
        return trials.command("submit", trials.write("input", zipped(small)))

    def forms_at_once():
        with ThreadPoolExecutor(24) as pool:
            return list(pool.map(lambda n: trials.post([("a.png", noise(7 * MIB, n))]), range(24)))

    def tus_at_once():
        locations = [trials.announce(60 * MIB)[1] for _ in range(8)]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda location: trials.patch(location, bytes(59 * MIB)), locations))

    for send in (loose, declared, expanding, forms_at_once, tus_at_once):
        trials.new_agency(QUOTA)
        with trials.measured(f"quota: {send.__name__.replace('_', ' ')}"):
            expect("over_quota", send())
        assert trials.stored() <= QUOTA, trials.stored()


def main():
    folder = Path(tempfile.mkdtemp(prefix="slapline-limits-"))
    print(f"The logs are in {folder}/data/logs, and stay there if a trial fails.", flush=True)
    with Instance(folder, "--workers", "1") as instance, configured(data=instance.data):
        trials = Trials(instance, folder)
        for trial in (try_files, try_requests, try_quota):
            trial(trials)
        expect("agree", instance.run("check"))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
