"""Fill a batch with synthetic slaps, for a user who has none at hand."""

from slapline.fingers import Hand
from slapline.formats.archives import InputFile
from slapline.formats.images import encode_image
from slapline.services.ingest import intake
from slapline.services.work.leases import Lease
from slapline.slaps import STANDARD_PPI
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch
from slapline.synthesis.slap import draw_slap

_FLAWED_EVERY = 4


def run(lease: Lease) -> None:
    with transaction() as session:
        batch = session.get_one(Batch, lease.job.batch_id)
    # Fixed seeds give the same files again, so a second attempt adds none twice.
    for seed in range(1, lease.job.payload["count"] + 1):
        lease.check()
        drawn = draw_slap(seed, hand=list(Hand)[seed % len(Hand)], plain=seed % _FLAWED_EVERY != 0)
        image = encode_image(drawn.slap.pixels, STANDARD_PPI)
        intake.admit(batch, [InputFile(f"sample-{seed:02}.png", image)], lease=lease)
