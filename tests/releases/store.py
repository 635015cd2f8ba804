"""Stores this release's instance for all later ones to open: `python -m tests.releases.store`.

Run it once for each release, after its last migration, and never change the folder of a release that is out. The
folder holds a backup, with a model bundle among its objects, and what this release read from it.
"""

import hashlib
import io
import json
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from sqlalchemy import func, select

from slapline.formats.records import Origin, to_record
from slapline.models.runtime import CPU
from slapline.segmentation.pipeline import segment_slaps
from slapline.services.accounts import passwords, users
from slapline.services.ingest import uploads
from slapline.services.learning import promotions
from slapline.services.operations import backups
from slapline.services.results import corrections, slaps
from slapline.services.work import serving
from slapline.store.database import transaction
from slapline.store.tables.base import Base
from slapline.store.tables.models import Model
from slapline.store.tables.slaps import StoredSlap
from tests.conftest import running_servers
from tests.web import site
from tests.web.walk import areas
from tests.web.world import World

RELEASES = Path(__file__).parent
# Their answers depend on what is stored alone, and not on the time or on who is at work.
LASTING = (
    "/api/v1/batches/<int:batch_id>/files",
    "/api/v1/batches/<int:batch_id>/slaps",
    "/api/v1/datasets",
    "/api/v1/evaluations/<int:evaluation_id>/report",
    "/api/v1/exports/<int:export_id>/parts/<int:number>",
    "/api/v1/runs/<int:run_id>/losses",
    "/api/v1/schedules",
    "/api/v1/slaps/<int:slap_id>/crops/<int:position>",
)


def row_counts():
    with transaction() as session:
        tables = Base.metadata.tables
        return {name: session.scalar(select(func.count()).select_from(table)) for name, table in tables.items()}


def answer(client, path):
    response = client.get(path, buffered=True)
    assert response.status_code == 200, path
    return response.json if response.is_json else hashlib.sha256(response.data).hexdigest()


def fingers_found(model, slap_id):
    with transaction() as session:
        slap = slaps.load(session.get_one(StoredSlap, slap_id))
    (result,) = segment_slaps([slap], serving.detector(model, CPU))
    return to_record(result, Origin(""))["fingers"]


def store(servers, folder):
    world = World(servers)
    admin, slap = world.callers["platform_admin"], world.slaps[0]
    uploads.receive(world.batch, [("manifest.csv", io.BytesIO(f"file,subject\n{slap.source},S1\n".encode()))])
    uploads.append(uploads.create(world.batch, "unfinished.zip", 100), 0, io.BytesIO(b"PK"))
    site.work()
    corrections.correct(admin, slap.id, slap.revision, slap.hand, slaps.result_of(slap).fingers[:-1])
    with transaction() as session:
        passwords.replace(session, users.find(session, admin.name), site.PASSWORD)
        model = session.scalars(select(Model.name).where(~Model.bundled)).one()
        promotions.promote(session, admin, model, override=True)
    client = site.bearer(world.app, site.new_token(world.agency_id, "platform_admin"))
    routes = {key: route for area in areas() for key, route in area.ROUTES.items()}
    paths = {
        rule: routes[key].path(rule, values)
        for key, values in world.values.items()
        if (rule := key.removeprefix("GET ")) != key
    }
    history = f"/api/v1/slaps/{slap.id}/corrections"
    read = {
        "user": admin.name,
        "password": site.PASSWORD,
        "answers": {path: answer(client, path) for path in [*map(paths.get, LASTING), history]},
        "paths": paths,
        "model": model,
        "slap": slap.id,
        "fingers": fingers_found(model, slap.id),
    }
    backups.back_up(folder / "backup")
    (folder / "backup").chmod(0o755)
    (folder / "expected.json").write_text(json.dumps(read | {"rows": row_counts()}, indent=1) + "\n")


if __name__ == "__main__":
    target = RELEASES / version("slapline")
    if target.exists():
        sys.exit(f"{target} exists. Set the new version first, or delete the folder if that release is not out.")
    with tempfile.TemporaryDirectory() as scratch, running_servers(Path(scratch)) as found, found.clean_store():
        store(found, target)
    print(f"Wrote {target}")
