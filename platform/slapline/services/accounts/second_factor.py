"""The second factor of a local account: codes from an authenticator app (TOTP, RFC 6238), and recovery codes."""

import base64
import secrets
import textwrap
import time
from functools import partial

import pyotp
from sqlalchemy.orm import Session

from slapline.results import InputError
from slapline.services.accounts import attempts, sign_ins, users
from slapline.services.accounts.callers import Caller, digest, require
from slapline.store import encrypted
from slapline.store.tables.accounts import User

APP_CODE = "app code"
RECOVERY_CODE = "recovery code"
RECOVERY_CODES = 10
_RECOVERY_BYTES = 15  # 120 bits are too many to guess, even from a quick hash
_STEP_SECONDS = 30
_CLOCK_DRIFT_STEPS = (0, -1, 1)


def new_key() -> str:
    """A key for an authenticator app, in base 32."""
    return pyotp.random_base32()


def app_uri(user: User, key: str) -> str:
    """What an authenticator app reads from the QR code."""
    return pyotp.TOTP(key).provisioning_uri(user.name, issuer_name="Slapline")


def set_up(session: Session, user: User, key: str, code: str, address: str) -> list[str]:
    """Make `key` the user's second factor, if `code` shows that their app has it. Gives new recovery codes.

    An earlier key and its recovery codes stop working, and all of the user's sessions end.
    """
    step = _step_of(key, _tidy(code))
    if step is None:
        raise InputError("wrong_code", "The code is wrong. Check the app's clock, and type the code that it shows now.")
    codes = [_new_recovery_code() for _ in range(RECOVERY_CODES)]
    user.totp_key = encrypted.encrypt(key)
    user.totp_step = step
    user.recovery_digests = [digest(_tidy(each)) for each in codes]
    sign_ins.end_all(session, user)
    users.record(session, Caller.of(user, address), user, "set up second factor")
    return codes


def check(session: Session, user: User, code: str, address: str) -> str:
    """Use up a code from the user's app, or a recovery code. Gives which of the two it was."""
    # The lock keeps two requests from using one code.
    session.refresh(user, with_for_update={"key_share": True})
    code = _tidy(code)
    if digest(code) in user.recovery_digests:
        kind, use = RECOVERY_CODE, partial(_use_recovery_code, user, code)
    else:
        key = encrypted.decrypt(user.totp_key) if user.totp_key else None
        kind, use = APP_CODE, partial(_use_app_code, user, key, code)
    if not attempts.attempt(user.name, user, address, "code", use):
        raise InputError("wrong_code", "The code is wrong, or has been used. Wait for the app's next one.")
    return kind


def remove(session: Session, user: User, by: Caller | None) -> None:
    """Take a user's second factor away, and end their sessions. If one is required, they set up a new one."""
    user.totp_key = None
    user.totp_step = None
    user.recovery_digests = []
    sign_ins.end_all(session, user)
    users.record(session, by, user, "remove second factor")


def remove_for(session: Session, admin: Caller | None, user: User) -> None:
    """Remove the second factor of a user who has lost their app and their recovery codes."""
    require(admin, user.role, "remove this user's second factor")
    users.refuse_self(admin, user, "Change your own second factor on your account's page.")
    remove(session, user, admin)


def _use_recovery_code(user: User, code: str) -> bool:
    user.recovery_digests = [each for each in user.recovery_digests if each != digest(code)]
    return True


def _use_app_code(user: User, key: str | None, code: str) -> bool:
    step = _step_of(key, code) if key else None
    if step is None or step <= (user.totp_step or 0):
        return False
    user.totp_step = step
    return True


def _step_of(key: str, code: str) -> int | None:
    """The number of the 30 seconds around now in which the key gives this code."""
    now = int(time.time()) // _STEP_SECONDS
    steps = [now + drift for drift in _CLOCK_DRIFT_STEPS]
    return next((step for step in steps if pyotp.HOTP(key).verify(code, counter=step)), None)


def _new_recovery_code() -> str:
    letters = base64.b32encode(secrets.token_bytes(_RECOVERY_BYTES)).decode().lower()
    return "-".join(textwrap.wrap(letters, 6))


def _tidy(code: str) -> str:
    """Apps show a code in groups, and people type it so."""
    return "".join(code.replace("-", " ").split()).lower()
