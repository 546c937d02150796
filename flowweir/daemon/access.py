"""Who may read the console: this machine alone on loopback, and elsewhere whoever has the token."""

import base64
import hashlib
import hmac
import re
from http import HTTPStatus
from ipaddress import ip_address

from pydantic import SecretStr

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:]+))(?::\d*)?")


class Refusal(Exception):
    def __init__(self, code: HTTPStatus, message: str) -> None:
        self.code, self.message = code, message


class Access:
    def __init__(self, bound_address: str, token: SecretStr | None) -> None:
        self._is_local = _is_loopback(bound_address)
        self._digest = _digest(token.get_secret_value().encode()) if token else None

    def check(self, host: str, authorization: str) -> None:
        # A foreign name on loopback is a web page that has pointed its own DNS here.
        named = _HOST_HEADER.fullmatch(host.strip().lower())
        if self._is_local and not (named and _is_loopback(named[1] or named[2])):
            raise Refusal(HTTPStatus.FORBIDDEN, "On loopback, open the console as localhost or 127.0.0.1.")
        if self._digest is None:
            if not self._is_local:
                raise Refusal(
                    HTTPStatus.FORBIDDEN,
                    "The daemon listens beyond loopback, so the console needs a token. "
                    "Set console_token in its config, and start it again.",
                )
        elif not hmac.compare_digest(_digest(_offered(authorization)), self._digest):
            raise Refusal(
                HTTPStatus.UNAUTHORIZED,
                "Give the console token as the password, with any user name, or as a bearer token.",
            )


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _offered(authorization: str) -> bytes:
    scheme, _, credentials = authorization.strip().partition(" ")
    offered = credentials.strip().encode("latin-1")  # As the header arrived.
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(offered).partition(b":")[2]
        except ValueError:
            return b""
    return offered if scheme.lower() == "bearer" else b""


def _digest(token: bytes) -> bytes:
    """Digests are of one length, so comparing them does not tell the token's."""
    return hashlib.sha256(token).digest()
