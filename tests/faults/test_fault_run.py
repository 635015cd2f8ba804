import random

from tests.faults.plans import short_plan
from tests.faults.run import fault_run


def test_no_fault_loses_or_doubles_anything(tmp_path):
    waves = short_plan(random.Random(1))
    report = fault_run(tmp_path, 6 * (len(waves) + 3), waves, lease_seconds=3, sweep_seconds=0.5)
    assert report.faults.total() == sum(map(len, waves))
    assert report.damage == dict.fromkeys(report.damage, 0)
