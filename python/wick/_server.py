"""`wick serve`, from within a program."""

import contextlib
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast

from wick import _core
from wick._core import ServedRequest
from wick._generator import Generator, Options, refuse_unknown, reply_settings

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Server", "serve"]


class ServeOptions(TypedDict, total=False):
    """The flags of `wick serve`, with the same defaults."""

    host: str
    port: int
    model_name: str
    api_key: str | None
    cors_origins: Sequence[str]
    allowed_hosts: Sequence[str]
    drain_timeout: int
    payload_limit: int | None
    max_concurrent_requests: int
    max_client_batch_size: int
    max_batch_requests: int | None
    max_batch_tokens: int | None
    workers: int
    defaults: Options
    on_request: Callable[[ServedRequest], object] | None


class Server:
    """Answers OpenAI's API in the background, until it is stopped or dropped.

    Meanwhile the Generator takes no other calls.
    """

    def __init__(self, generator: Generator, **options: "Unpack[ServeOptions]") -> None:
        if not isinstance(generator, Generator):
            raise TypeError(f"serve: expected a wick.Generator, but got {generator!r:.200}")
        refuse_unknown("serve", options, ServeOptions)
        defaults = reply_settings(options.pop("defaults", {}))
        self._server = _core._Server(generator._model, defaults, **cast(Any, options))
        # This runs at exit too, while the server's threads can still get the GIL.
        weakref.finalize(self, self._server.stop)

    @property
    def url(self) -> str:
        """As in http://127.0.0.1:3000."""
        return self._server.url

    def wait(self) -> None:
        """Returns once another thread has stopped it."""
        self._server.wait()

    def stop(self) -> None:
        """Takes no more requests, waits for the running ones, and frees the port."""
        self._server.stop()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def serve(generator: Generator, **options: "Unpack[ServeOptions]") -> None:
    """Serves until Ctrl-C, and then lets the running requests finish."""
    with Server(generator, **options) as server, contextlib.suppress(KeyboardInterrupt):
        server.wait()
