"""The one place that imports `openai`: making its clients, and explaining their errors."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar
from urllib.parse import urlsplit

from memory_rag.checks import is_loopback
from memory_rag.errors import ModelError

if TYPE_CHECKING:
    import httpx2
    import openai

Client: TypeAlias = "openai.OpenAI | openai.AsyncOpenAI"

AnyClient = TypeVar("AnyClient", bound=Client)

_loading = threading.Lock()
_OPENAI_URL = "https://api.openai.com/v1"
_NO_KEY = "no-key"  # The SDK insists on one, and local servers ignore it.
_LONGEST_DETAIL = 300
_ADVICE = {
    401: "Check OPENAI_API_KEY or api_key=.",
    403: "Check that the key may use this model.",
    404: "Check the model's name, and the URL, which usually ends in /v1.",
    429: "Wait and try again, or check the account's quota.",
}


class RefusalError(ModelError):
    """The server answered with an error. `error` is its JSON, for callers that can mend the request."""

    def __init__(self, message: str, *, status: int | None = None, error: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.error = error or {}


def connect(base_url: str | None, api_key: str | None) -> "openai.OpenAI":
    """A client for the server that the arguments name, else OPENAI_BASE_URL and OPENAI_API_KEY, else OpenAI."""
    import httpx2
    import openai

    url = base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL
    key = (api_key or os.environ.get("OPENAI_API_KEY") or "").strip()
    if _host(url) == _host(_OPENAI_URL) and not key:
        raise ModelError("No API key for OpenAI. Set OPENAI_API_KEY, or name your own server in OPENAI_BASE_URL.")
    if not (key.isascii() and key.isprintable()):
        raise ModelError("The API key holds characters that no key has. Check OPENAI_API_KEY or api_key=.")
    http = openai.DefaultHttpx2Client(transport=httpx2.HTTPTransport(proxy=_proxy_for(url)))
    return loaded(openai.OpenAI(base_url=url, api_key=key or _NO_KEY, http_client=http))


def async_twin(client: "openai.OpenAI") -> "openai.AsyncOpenAI":
    """An asynchronous client for the server of one that `connect` made. It belongs to one event loop."""
    import httpx2
    import openai

    http = openai.DefaultAsyncHttpx2Client(transport=httpx2.AsyncHTTPTransport(proxy=_proxy_for(str(client.base_url))))
    return loaded(openai.AsyncOpenAI(base_url=client.base_url, api_key=client.api_key, http_client=http))


def loaded(client: AnyClient) -> AnyClient:
    """The SDK imports its parts on first use, and two threads that do so at once can deadlock."""
    with _loading:
        _ = client.chat.completions, getattr(client, "embeddings", None)
    return client


def _proxy_for(url: str) -> str | None:
    """The environment's proxy. Text for a server on this machine never goes through one."""
    from urllib.request import getproxies, proxy_bypass

    proxies, parts = getproxies(), urlsplit(url)
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    scheme, _, address = proxy.rpartition("://")
    if scheme not in ("", "http", "https", "socks", "socks5", "socks5h"):
        raise ModelError(f"A {scheme} proxy cannot be used. Name an http or socks5 one in ALL_PROXY and HTTPS_PROXY.")
    return f"{'socks5' if scheme == 'socks' else scheme or 'http'}://{address}"


def in_process(handle: "Callable[[httpx2.Request], httpx2.Response]") -> "tuple[openai.OpenAI, openai.AsyncOpenAI]":
    """Real clients whose requests go to a function, not to the network."""
    import httpx2
    import openai

    options: dict[str, Any] = {"base_url": "http://scripted.invalid/v1", "api_key": _NO_KEY, "max_retries": 0}
    transport = httpx2.MockTransport(handle)
    return (
        openai.OpenAI(http_client=httpx2.Client(transport=transport), **options),
        openai.AsyncOpenAI(http_client=httpx2.AsyncClient(transport=transport), **options),
    )


def is_async(client: object) -> bool:
    import openai

    return isinstance(client, openai.AsyncOpenAI)


@contextmanager
def explained(client: Client) -> Iterator[None]:
    """Turn the SDK's errors into a `ModelError` of one line, with no key in it."""
    import httpx2
    import openai

    try:
        yield
    except (openai.APITimeoutError, httpx2.TimeoutException):
        raise ModelError(f"{_server(client)} did not answer in time. Check that it is up, and try again.") from None
    except (openai.APIConnectionError, httpx2.RequestError):
        raise ModelError(
            f"{_server(client)} cannot be reached, or broke the connection. "
            "Check that it is running, and that OPENAI_BASE_URL or base_url= names it."
        ) from None
    except openai.APIError as error:
        raise refusal(client, error.body or error.message, getattr(error, "status_code", None)) from None
    except json.JSONDecodeError:
        raise ModelError(f"{_server(client)} sent something that is not JSON. {_ADVICE[404]}") from None


def refusal(client: Client, body: object, status: int | None = None) -> RefusalError:
    """The error for what a server said, with a status or in the body of a 200."""
    if isinstance(body, list) and body and isinstance(body[0], Mapping):  # Gemini wraps its error in a list.
        body = body[0].get("error", body[0])
    error = body if isinstance(body, Mapping) else {"message": str(body)}
    detail = " ".join(str(error.get("message") or error.get("detail") or error).split())
    if status == 401:  # Servers quote the key, whole or in part.
        detail = "the API key is missing or wrong"
    elif len(key := str(getattr(client, "api_key", "") or "")) > 3:
        detail = detail.replace(key, "[key]")
    said = f"answered {status}" if status else "reported an error"
    message = f"{_server(client)} {said}: {detail[:_LONGEST_DETAIL].rstrip('.')}. {_ADVICE.get(status or 0, '')}"
    return RefusalError(message.strip(), status=status, error=error)


def _server(client: Client) -> str:
    parts = urlsplit(str(getattr(client, "base_url", "")))
    return f"The model server at {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def _host(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts.hostname
    except ValueError:
        pass
    raise ModelError("OPENAI_BASE_URL or base_url= must be an http(s) URL, such as http://localhost:11434/v1.")
