"""The fault run: `python -m tests.faults.run --slaps 100000 --faults 350`. docs/reliability.md describes it."""

import argparse
import math
import random
import shutil
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import func, select

from slapline.models.runtime import CPU
from slapline.services.learning import datasets, training
from slapline.services.results import corrections, exports
from slapline.services.results.slaps import result_of
from slapline.services.work import serving
from slapline.store.database import transaction
from slapline.store.tables.exports import Export
from slapline.store.tables.jobs import UNFINISHED, Job
from slapline.store.tables.models import Model
from slapline.store.tables.runs import TrainingRun
from slapline.store.tables.slaps import StoredSlap
from tests.faults import audit, injection, wave_audit
from tests.faults.plans import OF_SERVERS, long_plan
from tests.faults.rig import in_transaction, running_rig
from tests.faults.samples import draw_captures
from tests.faults.waves import Wave
from tests.instances import wait_for

AGENCIES = 4
"""Each has one wave under way at a time."""
WAVE = {"transaction": 2, "card": 2, "pair": 2, "loose": 980}
"""The captures of a wave of the long run, which have 1,000 slaps."""
SMALL_WAVE = {"loose": 8}
_WAVE_SLAPS = 1000
_LONG_RUN_CAPTURES = {"transaction": 4, "card": 4, "pair": 4, "loose": 48}


@dataclass
class Report:
    sent: Counter = field(default_factory=Counter)
    """The number of waves, slaps, and captures of each kind."""
    faults: list = field(default_factory=list)
    seen: Counter = field(default_factory=Counter)
    recoveries: list = field(default_factory=list)
    """The seconds from the end of each fault until the job that it interrupted was finished."""
    damage: Counter = field(default_factory=Counter)

    def __str__(self):
        lines = [f"sent: {dict(self.sent)}", f"faults: {len(self.faults)}"]
        lines.append(f"  by kind: {dict(Counter(fault.inject.__name__ for fault in self.faults))}")
        lines.append(f"  by work: {dict(Counter(fault.work for fault in self.faults))}")
        lines += [f"  {name}: {count}" for name, count in sorted(self.seen.items())]
        if ordered := sorted(self.recoveries):
            lines.append(f"recovery: median {ordered[len(ordered) // 2]:.1f} s, longest {ordered[-1]:.1f} s")
        return "\n".join([*lines, *(f"{name}: {count}" for name, count in self.damage.items())])


def fault_run(folder, plan, wave, drawn, machines=1, minutes=math.inf, seed=1, **settings):
    """Sends a wave for each entry of the plan, but starts none after so many minutes.

    `wave` says how many captures of each kind a wave has, and `drawn` how many different ones there are.
    """
    captures = draw_captures(folder / "captures", drawn)
    with running_rig(folder, machines, AGENCIES, **settings) as rig:
        run = _Run(rig, folder, captures, seed)
        agencies = list(rig.agencies.values())
        # The first wave meets no fault. It gives the trainer something to learn from.
        run.wave(agencies[0], 0, SMALL_WAVE, [])
        run.freeze_dataset(agencies[0])

        # Waves are numbered in rounds, and each agency has one of each round.
        ends = time.monotonic() + 60 * minutes
        numbered = list(enumerate(plan, AGENCIES))

        def work_for(index):
            for number, faults in numbered[index::AGENCIES]:
                if time.monotonic() < ends:
                    run.wave(agencies[index], number, wave, faults)

        with ThreadPoolExecutor(AGENCIES) as pool:
            list(pool.map(work_for, range(AGENCIES)))

        # Each segment worker takes a wave alone, or one that has stopped working would go unnoticed.
        for number, other in enumerate(wait_for(run.segment_workers), len(plan) + 2):
            with injection.held(other):
                run.wave(agencies[0], number * AGENCIES, SMALL_WAVE, [])
        return run.audit()


class _Run:
    def __init__(self, rig, folder, captures, seed):
        self.rig, self.folder, self.captures, self.seed = rig, folder, captures, seed
        self.report, self.waves, self.dataset_id = Report(seen=rig.seen), [], None
        self._reporting, self._training = threading.Lock(), threading.Lock()
        self._started = time.monotonic()

    def wave(self, agency, number, counts, faults):
        """Runs a wave through its faults. One that gets stuck counts as damage, and the run goes on."""
        rng, works = random.Random(f"{self.seed} {number}"), {fault.work for fault in faults}
        imported = "import_source" in works or ("web" not in works and rng.random() < 0.5)
        wave = Wave(self.rig, agency, number, self.folder / "waves", imported)
        captures = [rng.choice(self.captures[kind]) for kind, count in counts.items() for _ in range(count)]
        rng.shuffle(captures)
        wave.write_files(captures)
        try:
            self._run_with_faults(wave, faults)
            damage = wave_audit.audit_export(wave, self.folder / "captures/results")
            in_transaction(lambda session: [exports.remove(session, Export.id == wave.export.id)])
        except Exception:
            print(f"{wave.name} did not come to its end:\n{traceback.format_exc()}", flush=True)
            self._count_damage({"waves that did not come to their end": 1})
            return
        self._count_damage({"submissions that gave up": wave.client_failures, **damage})
        with self._reporting:
            self.waves.append(wave)
            slaps = sum(len(capture.records) for capture in captures)
            self.report.sent.update(counts, slaps=slaps, waves=1, imported_waves=int(imported))
            progress = f"{self.report.sent['slaps']} slaps, {len(self.report.faults)} faults"
            self._say(f"{wave.name} is done. So far: {progress}, damage {dict(+self.report.damage)}")

    def _run_with_faults(self, wave, faults):
        ended = threading.Event()
        with ThreadPoolExecutor(len(faults) + 1) as pool:
            injections = []
            for fault in faults:
                if fault.work == "train":
                    injections.append(pool.submit(self._train, wave, fault))
                else:
                    self.rig.traps.set(wave.agency.id, fault.work, fault.step)
                    injections.append(pool.submit(self._inject, wave, fault, wave.agency.id, ended.is_set))
            try:
                wave.run()
                # A message arrives a moment before its job commits.
                in_transaction(lambda session: not session.scalar(_unfinished_jobs(wave.agency)))
            finally:
                ended.set()
            for each in injections:
                each.result()

    def _inject(self, wave, fault, agency_id, given_up):
        halted = self.rig.traps.catch(agency_id, fault.work, fault.step, given_up)
        if halted is None:
            self._say(f"{wave.name} never came to: {fault}")
            return
        self._say(f"{wave.name}: {fault}")
        if fault.inject in OF_SERVERS:
            self.rig.servers_thread.submit(fault.inject, wave, halted.pid).result()
        else:
            fault.inject(wave, halted.pid)
        over = time.time()
        self.report.faults.append(fault)
        if halted.job_id:
            finished = in_transaction(lambda session: session.get_one(Job, halted.job_id).finished_at, "its job")
            self.report.recoveries.append(max(finished.timestamp() - over, 0))

    def freeze_dataset(self, agency):
        with transaction() as session:
            rows = session.scalars(select(StoredSlap).where(StoredSlap.status == "ok")).all()
        for row in rows:
            corrections.correct(agency.admin, row.id, row.revision, row.hand, result_of(row).fingers)
        with transaction() as session:
            self.dataset_id = datasets.freeze(session, "confirmed").id

    def _train(self, wave, fault):
        """A training run meets its fault once it has a checkpoint, and must give exactly one model."""
        with self._training:
            earlier = in_transaction(lambda session: [_count_runs(session)])[0]

            def current(session):
                if _count_runs(session) == earlier:
                    training.start(session, datasets.get(session, self.dataset_id), training.Options(minutes=0.1))
                return session.scalars(select(TrainingRun).order_by(TrainingRun.id.desc())).first()

            def has_ended(session):
                return current(session).job.state not in UNFINISHED

            in_transaction(lambda session: current(session).checkpoint_key or current(session).done)
            self.rig.traps.set(0, fault.work, fault.step)
            self._inject(wave, fault, 0, lambda: False)
            in_transaction(has_ended)

    def segment_workers(self):
        """The pids of both, or None while one is being restarted."""
        children = [machine.children() for machine in self.rig.machines]
        pids = [pid for each in children for name, pid in each.items() if name.startswith("segment")]
        return pids if len(pids) == 2 else None

    def audit(self):
        self._say("The last wave is done. The audit begins.")
        damage = self.report.damage
        for wave in self.waves:
            damage.update(wave_audit.audit_rows(wave))
            damage.update(wave_audit.audit_messages(wave))
        with transaction() as session:
            names = session.scalars(select(TrainingRun.model)).all()
            models = session.scalar(select(func.count(Model.name)).where(~Model.bundled))
            stored = session.scalar(select(func.count(StoredSlap.id)))
        working = sum(bool(name and serving.detector(name, CPU)) for name in names)
        damage["training runs without exactly one model"] = len(names) - working + abs(models - working)
        # Each wave has had one slap deleted.
        damage["slaps in no wave"] = abs(stored - self.report.sent["slaps"] + len(self.waves))
        damage.update(audit.audit_bucket())
        received = [key for agency in self.rig.agencies.values() for key, _ in agency.messages]
        self.rig.seen["messages that came again under the same id"] = len(received) - len(set(received))
        return self.report

    def _count_damage(self, counts):
        with self._reporting:
            self.report.damage.update(counts)

    def _say(self, text):
        print(f"{time.monotonic() - self._started:6.0f} s  {text}", flush=True)


def _count_runs(session):
    return session.scalar(select(func.count(TrainingRun.id)))


def _unfinished_jobs(agency):
    return select(func.count(Job.id)).where(Job.agency_id == agency.id, Job.state.in_(UNFINISHED))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slaps", type=int, default=100_000, help="rounded up to whole waves of 1,000")
    parser.add_argument("--faults", type=int, default=350)
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no wave after this, and audit the rest")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    plan = long_plan(random.Random(options.seed), math.ceil(options.slaps / _WAVE_SLAPS), options.faults)
    folder = Path(tempfile.mkdtemp(prefix="slapline-faults-"))
    print(f"The logs are under {folder}, and stay there if the run fails.", flush=True)
    timing = {"lease_seconds": 6, "silence_seconds": 5}
    report = fault_run(folder, plan, WAVE, _LONG_RUN_CAPTURES, 2, options.minutes, options.seed, **timing)
    print(report)
    if report.damage.total():
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
