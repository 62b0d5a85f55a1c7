"""`zoo serve`: the server half of a bundle, over HTTP."""

import asyncio
import hmac
import ipaddress
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from zoo.errors import ZooError
from zoo.runtime import top_labels

from .bundle import SERVER, Bundle
from .wire import check_token

_READ_SECONDS = 10


def serve(bundle: Bundle, host: str, port: int, token: str | None) -> None:
    """Answer until SIGINT or SIGTERM, and then finish the requests that have begun."""
    check_token(token)
    bundle.half(SERVER)
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not token and not ipaddress.ip_address(address[0]).is_loopback:
            raise ZooError(f"other machines can reach {host}: set ZOO_TOKEN to a secret that the clients have too")
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise ZooError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    name, port = listener.getsockname()[:2]
    url = f"http://{f'[{name}]' if family == socket.AF_INET6 else name}:{port}"
    with listener, ThreadPoolExecutor(os.cpu_count()) as pool:
        web.run_app(
            _application(bundle, token, pool),
            sock=listener,
            shutdown_timeout=_READ_SECONDS,
            access_log=None,
            auto_decompress=False,
            print=lambda _: print(f"listening on {url}", file=sys.stderr, flush=True),
        )


def _application(bundle: Bundle, token: str | None, pool: ThreadPoolExecutor) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def predict(request: web.Request) -> web.Response:
        given = request.headers.get("Authorization", "")
        if token and not hmac.compare_digest(os.fsencode(given), os.fsencode(f"Bearer {token}")):
            return _refusal(401, "the token is missing or wrong: set ZOO_TOKEN to the server's")
        top = request.query.get("top", "5")
        if not (top.isdecimal() and len(top) < 10 and int(top)):
            return _refusal(400, "expected top to be a number of at least 1")
        try:
            if (request.content_length or 0) > bundle.codec.longest:
                raise web.HTTPRequestEntityTooLarge(bundle.codec.longest, request.content_length or 0)
            message = await asyncio.wait_for(request.read(), _READ_SECONDS)
            scores = await asyncio.get_running_loop().run_in_executor(pool, bundle.answer, message)
        except web.HTTPRequestEntityTooLarge:
            return _refusal(413, f"the message is oversized: the server's bundle allows {bundle.codec.longest} bytes")
        except TimeoutError:
            return _refusal(408, f"the message is truncated: its end did not arrive in {_READ_SECONDS} seconds")
        except ZooError as error:
            return _refusal(400, str(error))
        return web.json_response({"top": top_labels(bundle.labels or [], scores, int(top))})

    application = web.Application(client_max_size=bundle.codec.longest + 1)
    application.add_routes([web.get("/health", health), web.post("/predict", predict)])
    return application


def _refusal(status: int, cause: str) -> web.Response:
    return web.json_response({"error": cause}, status=status)
