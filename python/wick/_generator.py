"""Text from a language model."""

import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, cast

from wick import _core
from wick._chat import Messages, Schema, read_messages, read_tool_choice, read_tools, schema_text
from wick._core import ChatTemplate, Completion, ReplyEvent, Tokenizer, Weights
from wick._model import Family, Model

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt: TypeAlias = str | Sequence[int]
OnText: TypeAlias = Callable[[str], object]
OnEvent: TypeAlias = Callable[[ReplyEvent], object]
_Piece = TypeVar("_Piece")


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
    json_schema: Schema | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str | Mapping[str, Any]
    parallel_tool_calls: bool
    reasoning_effort: str | None
    adapter: str | None


def _check_drafts(draft: object, draft_tokens: object) -> None:
    if not isinstance(draft, str):
        raise TypeError(f'draft: expected "auto", "ngram" or "none", but got {draft!r}')
    if not isinstance(draft_tokens, int) or isinstance(draft_tokens, bool):
        raise TypeError(f"draft_tokens: expected a whole number, but got {draft_tokens!r}")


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
        kv_dtype: str = "",
        gpu_memory: int = 0,
        draft: str = "auto",
        draft_tokens: int = 15,
        quantization: str = "",
        adapter: str | os.PathLike[str] = "",
        adapters: Mapping[str, str | os.PathLike[str]] | None = None,
        chat_template: str | os.PathLike[str] = "",
        family: Family | None = None,
    ) -> None:
        """`model` is a hub id, a folder or a weight file, and `adapter` one that PEFT saved.

        That one is always on. A call, or a request to a server, chooses among `adapters` by name.
        `family`, a subclass of `wick.Model`, stands in for the built-in model, and the Jinja file
        `chat_template` for its template. `draft="none"` turns speculative decoding off.
        """
        if not isinstance(dtype, _core.dtype | None):
            raise TypeError(f"dtype: expected one such as wick.bfloat16, but got {dtype!r}")
        for name, size in ("kv_memory", kv_memory), ("gpu_memory", gpu_memory):
            if isinstance(size, str | float):
                raise TypeError(f"{name}: expected a whole number of bytes, but got {size!r}")
        if not isinstance(adapters, Mapping | None):
            raise TypeError(f"adapters: expected names and their folders, but got {adapters!r}")
        _check_drafts(draft, draft_tokens)
        named = [(name, os.fspath(source)) for name, source in (adapters or {}).items()]
        self._model = _core._Generator(
            model,
            revision,
            device,
            dtype,
            context,
            kv_memory,
            quantization,
            adapter,
            named,
            chat_template,
            family,
            kv_dtype,
            gpu_memory,
            draft,
            draft_tokens,
        )

    @classmethod
    def from_weights(
        cls,
        build: Callable[[Weights], Model],
        weights: Weights,
        *,
        tokenizer: Tokenizer | None = None,
        end_tokens: Sequence[int] = (),
        chat_template: ChatTemplate | None = None,
        context: int = 0,
        kv_memory: int = 0,
        kv_dtype: str = "",
        draft: str = "auto",
        draft_tokens: int = 15,
    ) -> "Generator":
        """For a model without files, such as one that was just trained.

        The weights decide the device and the dtype, and trainable ones are copied as they are now.
        """
        _check_drafts(draft, draft_tokens)
        generator = cls.__new__(cls)
        generator._model = _core._Generator.from_weights(
            build,
            weights,
            tokenizer,
            end_tokens,
            chat_template,
            context,
            kv_memory,
            kv_dtype,
            draft,
            draft_tokens,
        )
        return generator

    @property
    def tokenizer(self) -> Tokenizer:
        return self._model.tokenizer

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its reply together."""
        return self._model.context

    def generate(
        self,
        prompt: Prompt,
        *,
        on_text: OnText | None = None,
        on_event: OnEvent | None = None,
        **options: "Unpack[Options]",
    ) -> Completion:
        """Continues a text, or exact ids. `on_text` receives the text as it is made."""
        return self._continue([prompt], reply_settings(options, on_text, on_event))[0]

    def chat(
        self,
        messages: Messages,
        *,
        on_text: OnText | None = None,
        on_event: OnEvent | None = None,
        **options: "Unpack[Options]",
    ) -> Completion:
        """Replies to messages, which are dicts as in OpenAI's API."""
        return self._answer([messages], reply_settings(options, on_text, on_event))[0]

    def generate_batch(
        self,
        prompts: Sequence[Prompt],
        *,
        on_event: OnEvent | None = None,
        **options: "Unpack[Options]",
    ) -> list[Completion]:
        """A reply for each prompt, made together by continuous batching."""
        return self._continue(prompts, reply_settings(options, on_event=on_event))

    def chat_batch(
        self,
        chats: Sequence[Messages],
        *,
        on_event: OnEvent | None = None,
        **options: "Unpack[Options]",
    ) -> list[Completion]:
        """The same for each list of messages."""
        return self._answer(chats, reply_settings(options, on_event=on_event))

    def stream(self, prompt: Prompt | Messages, **options: "Unpack[Options]") -> Iterator[str]:
        """The text of `generate`, or for messages of `chat`, piece by piece.

        The reply is made on another thread, which ends when the iterator is closed or dropped.
        """
        pieces: queue.SimpleQueue[str | BaseException | None] = queue.SimpleQueue()
        yield from self._relay(prompt, reply_settings(options, on_text=pieces.put), pieces)

    def stream_events(
        self, prompt: Prompt | Messages, **options: "Unpack[Options]"
    ) -> Iterator[ReplyEvent]:
        """The same, with the content, the reasoning and the calls told apart."""
        events: queue.SimpleQueue[ReplyEvent | BaseException | None] = queue.SimpleQueue()
        yield from self._relay(prompt, reply_settings(options, on_event=events.put), events)

    def _continue(
        self, prompts: Sequence[Prompt], settings: _core._ReplySettings
    ) -> list[Completion]:
        if isinstance(prompts, str):
            raise TypeError("generate_batch: expected a list of prompts; one goes to generate")
        prompts = list(prompts)
        for prompt in prompts:
            if isinstance(prompt, list | tuple) and any(
                isinstance(x, str | Mapping) for x in prompt
            ):
                raise TypeError(
                    "generate: expected one text or its ids; messages go to chat, and several "
                    "prompts to generate_batch"
                )
        if not all(isinstance(prompt, str) for prompt in prompts):
            prompts = [self.tokenizer.encode(p) if isinstance(p, str) else p for p in prompts]
        return self._model.generate(cast(list[str], prompts), settings)

    def _answer(
        self, chats: Sequence[Messages], settings: _core._ReplySettings
    ) -> list[Completion]:
        return self._model.chat([read_messages(messages) for messages in chats], settings)

    def _relay(
        self,
        prompt: Prompt | Messages,
        settings: _core._ReplySettings,
        pieces: "queue.SimpleQueue[_Piece | BaseException | None]",
    ) -> Iterator[_Piece]:
        def reply() -> None:
            try:
                if len(prompt) > 0 and isinstance(prompt[0], Mapping):
                    self._answer([cast(Messages, prompt)], settings)
                else:
                    self._continue([cast(Prompt, prompt)], settings)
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


def refuse_unknown(caller: str, options: Mapping[str, object], kind: type) -> None:
    if unknown := options.keys() - kind.__annotations__.keys():
        known = ", ".join(kind.__annotations__)
        raise TypeError(f"{caller}: there is no option {min(unknown)!r}; there are {known}")


def reply_settings(
    options: Options, on_text: OnText | None = None, on_event: OnEvent | None = None
) -> _core._ReplySettings:
    refuse_unknown("generate", options, Options)
    schema = options.get("json_schema")
    settings: dict[str, Any] = {
        **options,
        "on_text": on_text,
        "on_event": on_event,
        "json_schema": "" if schema is None else schema_text(schema, "json_schema"),
        "tools": read_tools(options.get("tools") or []),
        "tool_choice": read_tool_choice(options.get("tool_choice", "auto")),
    }
    return _core._ReplySettings(**settings)
