"""Sending messages to `zoo serve`."""

import math
from typing import Any, Self

import urllib3

from zoo.errors import ZooError

from .wire import check_token


class Client:
    """A connection to the server at `url`, to use in a `with` block. It follows no redirect and uses no proxy."""

    def __init__(self, url: str, token: str | None = None, timeout: float = 10) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ZooError(f"expected a server such as http://127.0.0.1:8000, received {url}")
        if not 0 < timeout < math.inf:
            raise ZooError(f"expected a timeout above 0 seconds, received {timeout}")
        check_token(token)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._url, self._timeout = url, timeout
        self._http = urllib3.PoolManager(headers=headers, timeout=urllib3.Timeout(total=timeout), retries=False)

    def ask(self, message: bytes, top: int = 5) -> list[dict[str, Any]]:
        """The `top` labels and scores for a message from `Bundle.encode`."""
        try:
            reply = self._http.request("POST", f"{self._url.rstrip('/')}/predict?top={top:d}", body=message)
        except urllib3.exceptions.ReadTimeoutError as error:
            raise ZooError(f"{self._url} did not answer in {self._timeout:g} seconds") from error
        except urllib3.exceptions.HTTPError as error:
            raise ZooError(f"cannot reach {self._url}: {error.__cause__ or error}") from error
        try:
            if reply.status == 200:
                return [{"label": str(row["label"]), "score": float(row["score"])} for row in reply.json()["top"]]
            cause = reply.json()["error"]
        except (ValueError, KeyError, TypeError) as error:
            raise ZooError(f"{self._url} is not `zoo serve`: it answered with status {reply.status}") from error
        raise ZooError(f"{self._url} refused: {cause}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.clear()
