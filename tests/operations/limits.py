"""Tries every limit through the real command and a real platform, under caps: `python -m tests.operations.limits`.

With words as arguments, it runs only the trials whose names hold one of them.
"""

import base64
import contextlib
import http.client
import itertools
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3
from PIL import Image

from slapline.services.accounts import agencies
from slapline.services.ingest import quota
from slapline.store.database import transaction
from tests.formats.samples import saved, zipped
from tests.formats.test_limits import nested, pdf_of_nested_forms
from tests.instances import SLAPLINE, Instance, configured, descendants, variables
from tests.operations.limit_files import FILES, FOUND, MIB, largest_card, largest_png, pdf_of_scans

MEMORY = 2 << 30
SECONDS = 120
UPLOAD = 200 << 30
QUOTA = 100_000_000
MEASURE = f"""
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], timeout={SECONDS}).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
MEASURING = (sys.executable, "-c", MEASURE)
"""Runs a command, and prints its peak of memory. A direct child's would count the memory of this process too."""
ROLES = ("web", "ingest", "segment-1")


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
        self.peaks = []
        self.new_agency()

    def new_agency(self, quota_bytes=None):
        with transaction() as session:
            self.agency = agencies.create(session, None, f"Bureau {next(self.numbers)}")
            self.agency.quota_bytes = quota_bytes
        self.token = self.instance.run("token", "create", "--agency", self.agency.name)

    def processor_seconds(self):
        """Of the platform's processes and their children, and of the commands that have ended."""
        ticks = 0
        for pid in self.processes():
            with contextlib.suppress(OSError):
                ticks += sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK") + sum(os.times()[2:4])

    def processes(self):
        """They include the engines that web processes have started since."""
        return {pid for role in self.roles.values() for pid in (role, *descendants(role))}

    @contextlib.contextmanager
    def measured(self, name):
        """Prints the time, the processor time, and the most memory that a command or a process of the platform held."""
        for pid in self.processes():
            with contextlib.suppress(OSError):
                Path(f"/proc/{pid}/clear_refs").write_text("5")
        self.peaks = []
        started, used = time.monotonic(), self.processor_seconds()
        yield
        seconds, used = time.monotonic() - started, self.processor_seconds() - used
        assert all(Path(f"/proc/{pid}").exists() for pid in self.pids), "A process has died."
        for pid in self.processes():
            with contextlib.suppress(OSError, IndexError):
                self.peaks.append(int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]))
        print(f"{name:50} {seconds:5.1f} s {used:5.1f} s of CPU {max(self.peaks) >> 10:5} MiB", flush=True)
        assert seconds < SECONDS

    def command(self, name, *paths):
        """What it printed, its results and the pages that it passed over."""
        out = self.folder / f"out{next(self.numbers)}"
        env = self.instance.env | variables(token=self.token)
        words = [*MEASURING, *SLAPLINE, name, *paths, "--out", out, "--jobs", "1"]
        done = subprocess.run(words, env=env, capture_output=True, text=True, preexec_fn=cap)
        assert done.returncode in (0, 1, 2) and "Traceback" not in done.stderr, done.stderr
        self.peaks.append(int(done.stdout.split()[-1]))
        tables = [path for path in out.glob("*.jsonl") if path.name != "tenprints.jsonl"]
        return done.stderr + "".join(path.read_text() for path in tables)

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

    def post(self, files, path=None):
        body, kind = urllib3.encode_multipart_formdata([("files", file) for file in files])
        return self.request("POST", path or f"{self.batch()}/files", {"Content-Type": kind}, body)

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


def is_wanted(name):
    return not sys.argv[1:] or any(word in name for word in sys.argv[1:])


def try_files(trials):
    neighbour = trials.write("neighbour.png", nested(0))
    for name in filter(is_wanted, FILES):
        build, words = FILES[name]
        suffix = Path(name).suffix
        path = trials.write(f"manifest{suffix}" if suffix else "input", build())
        for command in ("segment", "submit"):
            with trials.measured(f"{command} {name}"):
                results = trials.command(command, path, neighbour)
                expect(words, [line for line in results.splitlines() if suffix or "neighbour" not in line])
                expect('"source": "neighbour.png"', results)
        path.unlink()


def try_one_call(trials):
    small, large = ("small.png", nested(0)), ("large.png", largest_png())
    calls = {
        "33 MiB": ([("a.png", bytes(33 * MIB))], 413, "too_large"),
        "41 files": ([small] * 41, 422, "too_many_slaps"),
        "a PDF of 41 pages": ([("a.pdf", pdf_of_scans(41))], 200, "too_many_slaps"),
        "a PDF of 40 pages": ([("a.pdf", pdf_of_scans(40))], 200, '"page": 39'),
        "a PDF of nested forms": ([("a.pdf", pdf_of_nested_forms())], 200, "256 MiB or 50 s"),
        "the largest RGBA PNG": ([("a.png", largest_png("RGBA"))], 200, FOUND),
        "the largest card in a PDF": ([("a.pdf", largest_card("PDF"))], 200, FOUND),
    }
    for name, (files, status, words) in calls.items():
        with trials.measured(f"one call: {name}"):
            answer = trials.post(files, "/api/v1/segment")
            assert answer[0] == status, answer
            expect(words, answer[1])
            assert trials.post([small], "/api/v1/segment")[0] == 200
    with trials.measured("one call: the largest PNG as often as fits"):
        status, answer = trials.post([large] * min(40, 31 * MIB // len(large[1])), "/api/v1/segment")
        # The machine's speed decides whether the call ends in time. It must not run out of memory.
        expect(FOUND if status == 200 else "60 s", answer)


def try_requests(trials):
    def endless(start=b"PK\3\4"):
        return itertools.chain([start], itertools.repeat(bytes(MIB)))

    with trials.measured("submit: archive of 201 GiB"):
        results = trials.command("submit", trials.write("input", (b"PK\3\4", 201 << 30)), trials.write("b.png", b"?"))
        expect("200 GiB", results)
        expect('"source": "b.png"', results)
    with trials.measured("tus: 200 GiB declared, a byte more, and no length"):
        assert [trials.announce(size)[0] for size in (UPLOAD, UPLOAD + 1, None)] == [201, 413, 422]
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
        try_files(trials)
        for name, trial in {"one call": try_one_call, "requests": try_requests, "quota": try_quota}.items():
            if is_wanted(name):
                trial(trials)
        expect("agree", instance.run("check"))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
