"""Requests to the API that wait out an outage. Every request that the client makes can safely be repeated."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urljoin

import urllib3

RETRY_SECONDS = 900
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 5
_PAGE_SIZE = 500
_TEMPORARY_STATUSES = (408, 429, 502, 503, 504)


class ApiError(Exception):
    """A request that failed. `status` is 0 where there was no answer."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Connection:
    """A server and a token. `on_retry` is given a sentence for the user before each new try."""

    def __init__(self, url: str, token: str, parallel_requests: int, on_retry: Callable[[str], None]) -> None:
        self.url = url.rstrip("/")
        self.parallel_requests = parallel_requests
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._http = urllib3.PoolManager(
            maxsize=parallel_requests, retries=False, timeout=urllib3.Timeout(connect=10, read=120)
        )
        self._on_retry = on_retry
        self._has_answered = False
        self._closed = threading.Event()

    def close(self) -> None:
        """Makes every request fail from now on, also those that other threads are retrying."""
        self._closed.set()

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, **content: Any
    ) -> urllib3.BaseHTTPResponse:
        """Makes a request, and retries it through an outage. `path` is under /api/v1, unless it starts with "/"."""
        url = urljoin(f"{self.url}/api/v1/", path)
        deadline, pause = time.monotonic() + RETRY_SECONDS, _FIRST_PAUSE
        while not self._closed.is_set():
            try:
                response = self._http.request(
                    method, url, headers={**self._authorization, **(headers or {})}, **content
                )
            except urllib3.exceptions.HTTPError as error:
                failure = ApiError(0, "unreachable", f"{self.url} does not answer ({error.__cause__ or error}).")
                # Silence from the start is far more likely a wrong address than an outage.
                if not self._has_answered:
                    raise failure from error
            else:
                self._has_answered = True
                if response.status < 300:
                    return response
                failure = _refusal(response)
                if response.status not in _TEMPORARY_STATUSES:
                    raise failure
            if time.monotonic() > deadline:
                raise failure
            self._on_retry(f"{failure} Trying again.")
            self._closed.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        raise ApiError(0, "closed", "The submission was stopped.")

    def json(self, method: str, path: str, **content: Any) -> Any:
        try:
            return self.request(method, path, **content).json()
        except ValueError as error:
            raise ApiError(0, "not_slapline", f"{self.url} does not answer as Slapline does.") from error

    def items(self, path: str) -> Iterator[dict[str, Any]]:
        """The items on all pages of a list."""
        after = 0
        while after is not None:
            page = self.json("GET", path, fields={"after": after, "limit": _PAGE_SIZE})
            yield from page["items"]
            after = page["next"]


def _refusal(response: urllib3.BaseHTTPResponse) -> ApiError:
    try:
        error = response.json()["error"]
        return ApiError(response.status, error["code"], error["message"])
    except (ValueError, KeyError, TypeError):
        moved = f", and points to {location}" if (location := response.get_redirect_location()) else ""
        return ApiError(response.status, "http", f"The server answered {response.status}{moved}.")
