import numpy as np
import pytest

from slapline.models.backends import on_cpu
from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.lite.views import Pyramid
from slapline.synthesis.slap import draw_slap
from slapline.training.recipe import load_recipe
from slapline.training.run import Run

torch = pytest.importorskip("torch")

from slapline.models.lite.networks import Networks  # noqa: E402
from slapline.training.lite import train  # noqa: E402
from slapline.training.lite.batches import Batches, repeated  # noqa: E402
from slapline.training.lite.losses import losses  # noqa: E402
from slapline.training.lite.wear import worn  # noqa: E402


def networks_of(bundle):
    networks = Networks().eval()
    networks.load(bundle)
    return networks


def test_the_bundled_model_is_small_and_its_graphs_hold_its_weights():
    assert BUNDLED.stat().st_size <= 10_000_000
    bundle, drawn = Bundle.read(BUNDLED), draw_slap(0, ppi=250, plain=True)
    pyramid, networks = Pyramid.of(drawn.slap.pixels, 250), networks_of(bundle)
    inputs = {
        "proposal": np.ascontiguousarray(pyramid.overview(np.eye(2, 3), (192, 224))[None]),
        "finger": np.stack([pyramid.close_up(finger.box.scaled(2)) for finger in drawn.fingers]),
    }
    for name, array in inputs.items():
        expected = networks.get_submodule(name)(torch.from_numpy(array))
        for served, trained in zip(on_cpu(bundle, name)(array), expected, strict=True):
            # The graphs have 8 bits.
            assert np.abs(served - trained.detach().numpy()).mean() < 0.05 * max(1, trained.abs().mean())


def test_the_examples_ask_for_what_the_bundled_model_answers():
    """Fails when a change to the views, the targets or their mirroring parts training from serving."""
    slaps = [draw_slap(seed, ppi=250, plain=True) for seed in range(6)]
    batch = next(iter(Batches(slaps, (), size=24, synthetic_share=0, views_per_slap=1, seed=(0,))))
    torch.manual_seed(0)
    with torch.no_grad():
        trained, untrained = losses(networks_of(Bundle.read(BUNDLED)), batch), losses(Networks().eval(), batch)
    assert {name for name in trained if trained[name] > 0.6 * untrained[name]} == set()


@pytest.mark.parametrize("seed", range(5))
def test_wear_changes_a_print_and_leaves_it_in_place(seed):
    torch.manual_seed(seed)
    pictures = torch.full((16, 224, 160), 255, dtype=torch.uint8)
    pictures[:, 40:180:2, 30:130] = 30
    changed = worn(pictures)
    assert changed.min() >= 0 and changed.max() <= 255 and (changed - pictures).abs().mean() > 3
    beyond, within = changed[:, :30].mean((1, 2)), changed[:, 45:175, 35:125].mean((1, 2))
    assert (beyond > 250).all() and (within < 235).all()


def test_each_batch_is_followed_by_repeats_of_those_before():
    shown = [int(batch["n"]) for batch in repeated(({"n": torch.tensor(n)} for n in range(30)), 3, "cpu")]
    assert shown[::3] == list(range(30))
    assert all(number <= place // 3 for place, number in enumerate(shown)) and shown[1::3] != shown[::3]


def test_fine_tuning_resumes_and_gives_a_new_model(tmp_path):
    class Stopped(Exception):
        pass

    def stop(checkpoint):
        raise Stopped

    recipe, start = load_recipe("crfseg-lite") | {"batch_size": 2}, Bundle.read(BUNDLED)
    common = {"slaps": [draw_slap(0, ppi=250, plain=True)], "checkpoint": tmp_path / "checkpoint", "start": start}
    with pytest.raises(Stopped):
        train(recipe, Run(minutes=0.2, on_checkpoint=stop, **common))
    saved = torch.load(tmp_path / "checkpoint", weights_only=True)["step"]
    bundle = train(recipe, Run(minutes=0.001, **common))
    assert bundle.recipe["steps"] == saved + 1 and bundle.name != start.name
    before, after = (networks_of(each).finger.summary[1].weight for each in (start, bundle))
    assert 0 < (before - after).abs().max() < 0.05
