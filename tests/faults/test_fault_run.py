from tests.faults.plans import short_plan
from tests.faults.run import fault_run


def test_no_fault_loses_doubles_or_mixes_up_anything(tmp_path):
    plan, kinds = short_plan(), {"transaction": 1, "card": 1, "pair": 1, "loose": 6}
    report = fault_run(tmp_path, plan, kinds, kinds, lease_seconds=3, sweep_seconds=0.5, silence_seconds=3)
    assert report.damage == dict.fromkeys(report.damage, 0)
    assert report.sent["waves"] == len(plan) + 3
    assert len(report.faults) == sum(map(len, plan))
