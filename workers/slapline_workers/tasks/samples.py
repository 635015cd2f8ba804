"""Fill a batch with synthetic slaps, for a user who has none at hand."""

from slapline.formats.archives import InputFile
from slapline.formats.images import encode_image
from slapline.services import intake
from slapline.services.leases import Lease
from slapline.slaps import STANDARD_PPI
from slapline.store.database import transaction
from slapline.store.tables.batches import Batch
from slapline.synthesis.slap import draw_slap


def run(lease: Lease) -> None:
    with transaction() as session:
        batch = session.get_one(Batch, lease.job.batch_id)
    # Fixed seeds give the same files again, so a second attempt adds none twice.
    for seed in range(1, lease.job.payload["count"] + 1):
        lease.check()
        image = encode_image(draw_slap(seed).slap.pixels, STANDARD_PPI)
        intake.admit(batch, [InputFile(f"sample-{seed:02}.png", image)], lease=lease)
