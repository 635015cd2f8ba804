"""What the pages and the API say of datasets that are old or not frozen yet, and of a model that is gone."""

from slapline.services.learning import datasets
from slapline.store.database import transaction
from slapline.store.tables.datasets import Dataset
from tests.batches.filling import work
from tests.learning.stock import frozen_on_the_page, ok, share, twin, zip_of


def test_a_dataset_says_how_its_freezing_stands(admin, agency_id, batch, monkeypatch):
    monkeypatch.setattr(datasets, "AT_ONCE", 1)
    made = frozen_on_the_page(admin)
    assert (made["frozen"], made["waiting"]) == (False, "No chores worker is running.")
    assert "Freezing" in (page := admin.get("/datasets").text) and "hx-trigger" in page
    work("chores")
    assert ok(admin.get(f"datasets/{made['id']}"))["frozen"]
    assert "hx-trigger" not in admin.get("/datasets").text

    doomed = frozen_on_the_page(admin, "Doomed")
    share(agency_id, False)
    work("chores")
    error = ok(admin.get(f"datasets/{doomed['id']}"))["error"]
    assert "nothing to put in a dataset" in error and error in admin.get("/datasets").text


def test_an_old_dataset_is_still_the_one_that_its_buttons_choose(admin, batch):
    with transaction() as session:
        old = datasets.freeze(session, "Old")
        session.add_all(Dataset(name="Newer") for _ in range(50))
    for form in ("/runs/new", "/evaluations/new"):
        assert f'<option selected value="{old.id}">Old' in admin.get(f"{form}?dataset={old.id}").text


def test_a_report_keeps_a_deleted_models_name_but_not_its_link(admin, batch):
    name = ok(admin.post("models", data=zip_of(twin()), content_type="application/zip"))["name"]
    report = ok(admin.post("evaluations", json={"models": [name]}))["id"]
    assert admin.delete(f"models/{name}").status_code == 409
    assert f"/models/{name}" in admin.get("/evaluations").text
    ok(admin.post(f"evaluations/{report}/cancel"))
    assert admin.delete(f"models/{name}").status_code == 204
    assert name in (page := admin.get("/evaluations").text) and f"/models/{name}" not in page
