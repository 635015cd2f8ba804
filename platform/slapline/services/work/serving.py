"""Which model is in service, and how a worker gets hold of a model."""

from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.models.bundle import Bundle
from slapline.models.detector import Detector
from slapline.models.runtime import Runtime
from slapline.results import InputError
from slapline.services.work.leases import Postponed
from slapline.store import bundled_model, objects
from slapline.store.database import transaction
from slapline.store.tables.models import Model, Promotion

STANDING = select(Promotion).where(Promotion.rolled_back_at.is_(None)).order_by(Promotion.id.desc())
"""The promotions that have not been rolled back, latest first."""


def bundled_name(session: Session) -> str:
    return session.scalars(select(Model.name).where(Model.bundled)).one()


def in_service(session: Session) -> str:
    return session.scalar(STANDING.with_only_columns(Promotion.model).limit(1)) or bundled_name(session)


def names(session: Session) -> list[str]:
    """The models that can segment a batch: the newest first, and the bundled one last."""
    return list(session.scalars(select(Model.name).order_by(Model.bundled, Model.created_at.desc())))


def get(session: Session, name: str) -> Model:
    if model := session.get(Model, name):
        return model
    raise InputError("unknown_model", f"The registry has no model named {name}.")


def choose(session: Session, name: str) -> Model:
    """Get a model for work that is about to name it. It cannot be deleted before this transaction ends."""
    session.execute(select(Model.name).where(Model.name == name).with_for_update(read=True, key_share=True))
    return get(session, name)


def needs(session: Session, name: str) -> list[str]:
    """What a worker must have to run a model."""
    return [] if get(session, name).kind == "crfseg-lite" else ["detectron2"]


def bundle(name: str) -> Bundle:
    """A model's weights, from the object store or from the package."""
    with transaction() as session:
        key = get(session, name).key
    if key is None:
        if bundled_model.name() != name:
            raise Postponed(f"A worker's release does not bring {name}. Run one release, and `slapline migrate`.")
        return bundled_model.bundle()
    with TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.zip")
        objects.download(key, path)
        return Bundle.read(path)


# A name holds a digest of its weights, so an entry never goes stale.
@lru_cache(maxsize=2)
def detector(name: str, runtime: Runtime) -> Detector:
    from slapline.models.loading import detector_of  # Web servers are spared ONNX Runtime.

    return detector_of(bundle(name), runtime.device, runtime.server)
