"""Generated requests, sound and unsound, to every operation of the API."""

import os
from contextlib import nullcontext

import hypothesis
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from slapline_web.openapi import path_of
from tests.web.site import new_token
from tests.web.walk import areas

EXAMPLES = int(os.environ.get("SLAPLINE_API_EXAMPLES", 8))
KEYS = [key for area in areas() for key in area.ROUTES if " /api/v1/" in key and "openapi" not in key]

for media_type in ("application/zip", "application/offset+octet-stream"):
    schemathesis.serializer.alias(media_type, "application/octet-stream")


@pytest.fixture(scope="module")
def description(world):
    return schemathesis.openapi.from_wsgi("/api/v1/openapi.json", world.app)


@pytest.mark.parametrize("key", KEYS)
def test_no_request_crashes_the_server_or_gets_an_undescribed_answer(world, description, key):
    method, rule = key.split(" ", 1)
    operation = description[path_of(rule)][method]
    real = {name: str(value) for name, value in world.values[key].items()}
    modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    @hypothesis.settings(max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck))
    @hypothesis.given(case=hypothesis.strategies.one_of(modes), stray=hypothesis.strategies.integers(0, 3))
    def check(case, stray):
        # A generated id finds nothing, so most requests get real ones.
        if stray < 3:
            case.path_parameters.update({name: real[name] for name in case.path_parameters if name in real})
        checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
        case.call_and_validate(headers={"Authorization": f"Bearer {token}"}, checks=checks)

    with nullcontext() if method in ("GET", "HEAD") else world.copied():
        token = new_token(world.agency_id, "platform_admin")
        check()
