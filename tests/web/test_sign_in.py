from datetime import timedelta

import pytest
from sqlalchemy import select, update

from slapline.services.accounts import attempts, users
from slapline.store.database import transaction
from slapline.store.tables.accounts import Agency, PasswordAttempt, Role, SignIn, User
from slapline.store.tables.audit import AuditEvent
from slapline_web.app import create_app
from tests.conftest import configured
from tests.web.site import PASSWORD, bearer, csrf_of, signed_in


def post(client, path, **fields):
    return client.post(path, data={**fields, "csrf_token": csrf_of(client)})


def redeem(client, link, password=PASSWORD):
    return post(client, "/password", code=link.partition("#")[2], password=password, again=password)


def is_in(client):
    return client.get("/api/v1/me").status_code == 200


def age(column, **span):
    with transaction() as session:
        session.execute(update(column.class_).values({column: column - timedelta(**span)}))


@pytest.fixture
def link(agency_id):
    with transaction() as session:
        user = users.create(session, None, session.get(Agency, agency_id), "Zoë@Example.org", Role.EXAMINER)
        return users.reset_link(session, None, user)


@pytest.fixture
def client(app, link):
    """Signed in as zoë@example.org."""
    client = app.test_client()
    assert redeem(client, link).status_code == 303
    return client


def test_a_link_sets_a_password_once(app, client, link):
    assert is_in(client)
    other = app.test_client()
    assert redeem(other, link, "some other password").status_code == 422
    assert not is_in(other)


def test_a_link_expires(app, link):
    age(User.reset_expires_at, days=3)
    assert "has expired" in redeem(app.test_client(), link).text


def test_a_short_password_is_refused_and_the_link_still_works(app, link):
    client = app.test_client()
    assert "at least 12" in redeem(client, link, "short").text
    assert redeem(client, link).status_code == 303


@pytest.mark.parametrize("password", ["passwordpassword", "1q2w3e4r5t6y", "Zoë@Example.org1", "slapline2027", "a" * 99])
def test_a_common_or_guessable_password_is_refused(app, link, password):
    assert "common or easy to guess" in redeem(app.test_client(), link, password).text


def test_a_name_signs_in_however_it_is_typed(app, client):
    other = app.test_client()
    assert post(other, "/sign-in?next=/tokens", name=" ZOE\u0308@example.org ", password=PASSWORD).location == "/tokens"
    assert is_in(other)


@pytest.mark.parametrize("target", ["//example.org", "https://example.org", "/\\example.org", "/%09/example.org"])
def test_signing_in_never_leads_to_another_site(app, client, target):
    answer = post(app.test_client(), f"/sign-in?next={target}", name="zoë@example.org", password=PASSWORD)
    assert answer.location == "/"


def test_five_wrong_tries_lock_a_name_for_fifteen_minutes_from_the_last(app, agency_id, client):
    def attempt(password, name="zoë@example.org"):
        return post(app.test_client(), "/sign-in", name=name, password=password).status_code

    assert [attempt("wrong") for _ in range(4)] == [422] * 4
    age(PasswordAttempt.made_at, minutes=14)
    assert [attempt("wrong"), attempt(PASSWORD)] == [422, 429]
    age(PasswordAttempt.made_at, minutes=14)
    assert attempt(PASSWORD) == 429
    age(PasswordAttempt.made_at, minutes=1)
    assert attempt(PASSWORD) == 303


def test_an_admin_unlocks_a_user_and_unknown_names_lock_alike(app, agency_id, client, monkeypatch):
    monkeypatch.setattr(attempts, "TRIES_PER_NAME", 1)
    admin = signed_in(app, agency_id, "agency_admin")
    for name in ("zoë@example.org", "nobody"):
        assert [post(app.test_client(), "/sign-in", name=name, password="x").status_code for _ in "12"] == [422, 429]
    assert "This account is locked" in admin.get("/users/1").text
    admin.post("/users/1/unlock")
    assert post(app.test_client(), "/sign-in", name="zoë@example.org", password=PASSWORD).status_code == 303


def test_users_and_admins_see_and_end_sessions_and_limit_them_to_one(app, agency_id, client):
    def another():
        browser = app.test_client()
        post(browser, "/sign-in", name="zoë@example.org", password=PASSWORD)
        return browser

    second, third, admin = another(), another(), signed_in(app, agency_id, "agency_admin")
    listed = client.get("/api/v1/me/sessions").json
    assert [each["address"] for each in listed] == ["127.0.0.1"] * 3
    assert signed_in(app, agency_id, "examiner").delete(f"/api/v1/sessions/{listed[0]['id']}").status_code == 404
    post(client, f"/sessions/{listed[0]['id']}/end")
    assert [is_in(each) for each in (client, second, third)] == [True, True, False]
    admin.patch("/api/v1/users/1", json={"single_session": True})
    assert [is_in(client), is_in(second)] == [False, True]
    fourth = another()
    assert [is_in(second), is_in(fourth)] == [False, True]
    [only] = admin.get("/api/v1/users/1/sessions").json
    admin.post(f"/sessions/{only['id']}/end")
    assert not is_in(fourth)
    superior = signed_in(app, agency_id, "platform_admin").caller.user_id
    assert signed_in(app, agency_id, "agency_admin").get(f"/api/v1/users/{superior}/sessions").status_code == 403


def test_a_session_in_use_ends_after_twelve_hours(client):
    age(SignIn.created_at, hours=12)
    assert not is_in(client)


def test_the_notice_stands_as_text_before_every_way_in(app, agency_id):
    signed_in(app, agency_id, "platform_admin").post("/notice", data={"text": "<b>Restricted</b>"})
    for path in ("/sign-in", "/password"):
        page = app.test_client().get(path).text
        assert "&lt;b&gt;Restricted" in page and "Accept and " in page


def test_one_address_cannot_try_name_after_name(app, monkeypatch):
    monkeypatch.setattr(attempts, "TRIES_PER_ADDRESS", 2)
    assert [post(app.test_client(), "/sign-in", name=name, password="x").status_code for name in "abc"] == [
        422,
        422,
        429,
    ]


def test_sign_ins_are_audited_without_what_was_typed(app, client):
    post(app.test_client(), "/sign-in", name=PASSWORD, password="swapped")
    post(client, "/sign-out")
    with transaction() as session:
        events = session.scalars(select(AuditEvent).order_by(AuditEvent.id)).all()
    assert [event.action for event in events[-3:]] == ["sign_in", "sign_in_failed", "sign_out"]
    assert PASSWORD not in repr([vars(event) for event in events])


def test_a_copied_cookie_dies_with_the_sign_out(app, client):
    cookie = client.get_cookie(app.config["SESSION_COOKIE_NAME"])
    copy = app.test_client()
    copy.set_cookie(cookie.key, cookie.value)
    assert is_in(copy)
    post(client, "/sign-out")
    assert not is_in(copy)


def test_use_prolongs_a_session_but_polling_does_not(client):
    age(SignIn.active_at, minutes=20)
    assert is_in(client)
    age(SignIn.active_at, minutes=20)
    assert client.get("/batches", headers={"HX-Request": "true"}).status_code == 200
    age(SignIn.active_at, minutes=20)
    assert client.get("/batches", headers={"HX-Request": "true"}).headers["HX-Refresh"] == "true"
    assert not is_in(client)


def test_changing_a_password_needs_the_old_one_and_ends_other_sessions(app, client):
    other = app.test_client()
    post(other, "/sign-in", name="zoë@example.org", password=PASSWORD)
    new = {"password": "a different password", "again": "a different password"}
    refused = post(client, "/account", current="wrong", **new)
    assert refused.status_code == 422 and "The current password is wrong" in refused.text
    assert is_in(other)
    assert post(client, "/account", current=PASSWORD, **new).status_code == 303
    assert is_in(client) and not is_in(other)
    assert post(other, "/sign-in", name="zoë@example.org", password=PASSWORD).status_code == 422


def test_a_token_changes_its_issuers_password_if_it_knows_the_old_one(app, client, api, monkeypatch):
    monkeypatch.setattr(attempts, "TRIES_PER_NAME", 2)
    issued = client.post("/api/v1/tokens", json={"name": "script"}, headers={"X-CSRFToken": csrf_of(client)})
    token, new = bearer(app, issued.json["secret"]), "a different password"

    def refusal(caller, current, password=new):
        answer = caller.put("/api/v1/me/password", json={"current": current, "password": password})
        return None if answer.status_code == 204 else answer.json["error"]["code"]

    assert refusal(api, PASSWORD) == "no_user"
    assert refusal(token, PASSWORD, "short") == "weak_password"
    assert is_in(client)
    assert refusal(token, PASSWORD) is None
    assert is_in(token) and not is_in(client)
    assert post(client, "/sign-in", name="zoë@example.org", password=new).status_code == 303
    assert [refusal(token, "wrong") for _ in range(3)] == ["wrong_password", "wrong_password", "too_many_tries"]


def test_a_reset_ends_the_password_and_the_sessions(app, agency_id, client):
    admin = signed_in(app, agency_id, "agency_admin")
    user_id = admin.get(f"/api/v1/agencies/{agency_id}/users").json["items"][0]["id"]
    link = admin.post(f"/api/v1/users/{user_id}/reset").json["link"]
    assert not is_in(client)
    assert post(client, "/sign-in", name="zoë@example.org", password=PASSWORD).status_code == 422
    redeem(client, link)
    assert is_in(client)


def test_the_first_admin_gets_a_fresh_link_until_one_is_used(app):
    def first_link():
        with transaction() as session:
            return users.first_admin_link(session)

    stale, fresh, client = first_link(), first_link(), app.test_client()
    assert redeem(client, stale).status_code == 422
    redeem(client, fresh)
    assert client.get("/api/v1/me").json["role"] == "platform_admin"
    assert first_link() is None


def test_cookies_are_secure_behind_tls(settings):
    with configured(behind_tls=True):
        headers = create_app().test_client().get("/sign-in", headers={"X-Forwarded-Proto": "https"}).headers
    assert headers["Set-Cookie"].startswith("__Host-")
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(headers["Set-Cookie"].split("; "))
    assert "Strict-Transport-Security" in headers
