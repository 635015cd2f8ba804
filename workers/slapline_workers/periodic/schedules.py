"""Start the retraining and re-scoring that is due."""

from slapline.services.learning import schedules

SECONDS = 5


def run() -> None:
    schedules.fire_due()
