"""Which model is in service, and how a worker gets hold of a model."""

from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select
from sqlalchemy.orm import Session

from slapline.models.bundle import BUNDLED, Bundle
from slapline.models.detector import Detector
from slapline.results import InputError
from slapline.store import objects
from slapline.store.database import transaction
from slapline.store.tables.models import Model, Promotion

STANDING = select(Promotion).where(Promotion.rolled_back_at.is_(None)).order_by(Promotion.id.desc())


@cache
def bundled() -> Bundle:
    """Read once, so that a process never has one release's weights under another's name."""
    return Bundle.read(BUNDLED)


@cache
def bundled_name() -> str:
    return bundled().name


def in_service(session: Session) -> str:
    return session.scalar(STANDING.with_only_columns(Promotion.model).limit(1)) or bundled_name()


def present(session: Session, chosen: str) -> str:
    """The model that now answers to a name that was accepted earlier.

    One that has no row came with a release, and this release's stands in for it. `registry.remove` sees to it that
    no work is left that names a deleted model.
    """
    return chosen if session.get(Model, chosen) else bundled_name()


def names(session: Session) -> list[str]:
    """The models that can segment a batch, newest first."""
    return [*session.scalars(select(Model.name).order_by(Model.created_at.desc())), bundled_name()]


def stored(session: Session, name: str) -> Model | None:
    """None for the bundled model."""
    model = session.get(Model, name)
    if model is None and name != bundled_name():
        raise InputError("unknown_model", f"The registry has no model named {name}.")
    return model


def choose(session: Session, name: str) -> Model | None:
    """As `stored`, for work that is about to name the model. It cannot be deleted before this transaction ends."""
    session.execute(select(Model.name).where(Model.name == name).with_for_update(read=True, key_share=True))
    return stored(session, name)


def needs(session: Session, name: str) -> list[str]:
    """What a worker must have to run a model."""
    model = session.get(Model, name)
    return ["detectron2"] if model and model.kind != "crfseg-lite" else []


def bundle(name: str) -> Bundle:
    with transaction() as session:
        model = stored(session, name)
    if model is None:
        return bundled()
    with TemporaryDirectory() as folder:
        path = Path(folder, f"{name}.zip")
        objects.download(model.key, path)
        return Bundle.read(path)


# A name holds a digest of its weights, so an entry never goes stale.
@lru_cache(maxsize=2)
def detector(name: str, device: str) -> Detector:
    from slapline.models.loading import detector_of  # Web servers are spared ONNX Runtime.

    return detector_of(bundle(name), device)
