"""Text from a language model."""

import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, TypedDict, cast

from wick import _core
from wick._core import Completion, Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt: TypeAlias = str | Sequence[int]
Messages: TypeAlias = Sequence[Mapping[str, str]]
OnText: TypeAlias = Callable[[str], object]


class Options(TypedDict, total=False):
    """Sampling settings that are left out come from the model's generation_config.json."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repeat_penalty: float | None
    seed: int | None
    stop: str | Sequence[str]
    ignore_eos: bool


class Generator:
    """A language model, loaded and ready.

    It serves one call at a time, and keeps its cache between them: a prompt that continues the last
    conversation pays only for what is new.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str = "main",
        device: str | _core.device | None = None,
        dtype: _core.dtype | None = None,
        context: int = 0,
        kv_memory: int = 0,
        quantization: str = "",
        adapter: str | os.PathLike[str] = "",
    ) -> None:
        """`model` is a hub id, a folder or a weight file, and `adapter` one that PEFT saved."""
        if not isinstance(dtype, _core.dtype | None):
            raise TypeError(f"dtype: expected one such as wick.bfloat16, but got {dtype!r}")
        if isinstance(kv_memory, str | float):
            raise TypeError(f"kv_memory: expected a whole number of bytes, but got {kv_memory!r}")
        self._model = _core._Generator(
            model, revision, device, dtype, context, kv_memory, quantization, adapter
        )

    @property
    def tokenizer(self) -> Tokenizer:
        return self._model.tokenizer

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its reply together."""
        return self._model.context

    def generate(
        self, prompt: Prompt, *, on_text: OnText | None = None, **options: "Unpack[Options]"
    ) -> Completion:
        """Continues a text, or exact ids. `on_text` receives the text as it is made."""
        return self._model.generate(_one(prompt), _settings(on_text, options))

    def chat(
        self, messages: Messages, *, on_text: OnText | None = None, **options: "Unpack[Options]"
    ) -> Completion:
        """Replies to messages, each with a "role" and a "content"."""
        return self._model.chat(_turns(messages), _settings(on_text, options))

    def stream(self, prompt: Prompt | Messages, **options: "Unpack[Options]") -> Iterator[str]:
        """The text of `generate`, or for messages of `chat`, piece by piece.

        The reply is made on another thread, which ends when the iterator is closed or dropped.
        """
        pieces: queue.SimpleQueue[str | BaseException | None] = queue.SimpleQueue()
        settings = _settings(pieces.put, options)

        def reply() -> None:
            try:
                if len(prompt) > 0 and isinstance(prompt[0], Mapping):
                    self._model.chat(_turns(cast(Messages, prompt)), settings)
                else:
                    self._model.generate(_one(cast(Prompt, prompt)), settings)
                pieces.put(None)
            except BaseException as error:
                pieces.put(error)

        worker = threading.Thread(target=reply, name="wick.Generator.stream", daemon=True)
        try:
            worker.start()
            while (piece := pieces.get()) is not None:
                if isinstance(piece, BaseException):
                    raise piece
                yield piece
        finally:
            settings.cancel()
            # Once Python is exiting, the worker never runs again.
            can_end = not sys.is_finalizing() and worker is not threading.current_thread()
            if can_end and worker.is_alive():
                worker.join()


def _settings(on_text: OnText | None, options: Options) -> _core._ReplySettings:
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"generate: there is no option {min(unknown)!r}; there are {known}")
    return _core._ReplySettings(on_text=cast(Callable[[str], None] | None, on_text), **options)


def _one(prompt: Prompt) -> Prompt:
    if isinstance(prompt, list | tuple) and any(isinstance(x, str | Mapping) for x in prompt):
        raise TypeError("generate: expected one text or its ids; messages go to chat")
    return prompt


def _turns(messages: Messages) -> list[tuple[str, str]]:
    if isinstance(messages, str | Mapping):
        raise TypeError('chat: expected a list such as [{"role": "user", "content": "Hi"}]')
    for message in messages:
        if not isinstance(message, Mapping) or message.keys() != {"role", "content"}:
            raise TypeError(
                f'chat: a message must have only "role" and "content", but is {message!r:.200}'
            )
    return [(message["role"], message["content"]) for message in messages]
