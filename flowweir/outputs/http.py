"""One POST. A URL or header may hold a secret, so no error repeats either."""

import http.client
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import SecretStr

from flowweir import __version__

TIMEOUT_SECONDS = 10
_REFUSES_THIS_BODY = (400, 413, 415, 422)


class Undelivered(Exception):
    def __init__(self, reason: str, is_final: bool = False) -> None:
        super().__init__(reason)
        self.is_final = is_final  # Sending the same again cannot help.


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would turn the POST into a GET, and hand its headers to another host."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


def post(url: str, headers: Mapping[str, SecretStr], body: Any) -> None:
    sent = {"Content-Type": "application/json", "User-Agent": f"flowweir/{__version__}"}
    sent |= {name: value.get_secret_value() for name, value in headers.items()}
    try:
        request = urllib.request.Request(url, orjson.dumps(body), sent)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        raise Undelivered(f"HTTP status {error.code}", error.code in _REFUSES_THIS_BODY) from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise Undelivered(getattr(cause, "strerror", None) or type(cause).__name__) from None
