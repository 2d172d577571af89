"""Messages, tools and schemas, from the dicts of OpenAI's API."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, runtime_checkable

from wick import _core


@runtime_checkable
class HasSchema(Protocol):
    """A Pydantic class."""

    def model_json_schema(self) -> dict[str, Any]: ...


Messages: TypeAlias = Sequence[Mapping[str, Any]]
Schema: TypeAlias = Mapping[str, Any] | HasSchema

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_MESSAGE_KEYS = ("role", "content", "tool_calls", "tool_call_id", "name", *_REASONING_KEYS)


def schema_text(schema: Schema, place: str) -> str:
    if isinstance(schema, HasSchema):
        schema = schema.model_json_schema()
    if not isinstance(schema, Mapping):
        raise TypeError(f"{place}: expected a dict or a Pydantic class, but got {schema!r:.200}")
    return json.dumps(dict(schema))


def read_tools(tools: Sequence[Mapping[str, Any]]) -> list[_core._Tool]:
    """Each is {"type": "function", "function": {...}}, or just the inner dict."""
    read = []
    for index, tool in enumerate(_listed(tools, "tools")):
        place = f"tools[{index}]"
        function = _function(tool, place)
        parameters = function.get("parameters")
        schema = "" if parameters is None else schema_text(parameters, f"{place}.parameters")
        name, description = (_text(function, key, place) for key in ("name", "description"))
        _refuse_others(function, ("type", "name", "description", "parameters", "strict"), place)
        read.append(_core._Tool(name, description, schema, bool(function.get("strict"))))
    return read


def read_tool_choice(choice: str | Mapping[str, Any]) -> str:
    if isinstance(choice, str):
        return choice
    return _text(_function(choice, "tool_choice"), "name", "tool_choice")


def read_messages(messages: Messages) -> list[_core._Message]:
    if isinstance(messages, str | Mapping):
        raise TypeError('chat: expected a list such as [{"role": "user", "content": "Hi"}]')
    return [_message(message, f"messages[{index}]") for index, message in enumerate(messages)]


def _message(message: object, place: str) -> _core._Message:
    needs = 'a dict with "role" and "content"'
    if not isinstance(message, Mapping) or "role" not in message:
        raise TypeError(f"{place}: expected {needs}, but got {message!r:.200}")
    _refuse_others(message, _MESSAGE_KEYS, place)
    if "content" not in message and not message.get("tool_calls"):
        raise TypeError(f"{place}: expected {needs}, but got {message!r:.200}")
    calls = _listed(message.get("tool_calls") or [], f"{place}.tool_calls")
    return _core._Message(
        _text(message, "role", place),
        _text(message, "content", place),
        [_call(call, f"{place}.tool_calls[{index}]") for index, call in enumerate(calls)],
        next(filter(None, (_text(message, key, place) for key in _REASONING_KEYS)), ""),
        _text(message, "tool_call_id", place),
        _text(message, "name", place),
    )


def _call(call: Any, place: str) -> _core.ToolCall:
    if isinstance(call, _core.ToolCall):
        return call
    function = _function(call, place)
    arguments = function.get("arguments", "{}")
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return _core.ToolCall(_text(function, "name", place), text, _text(call, "id", place))


def _function(wrapper: object, place: str) -> Mapping[str, Any]:
    function = wrapper.get("function", wrapper) if isinstance(wrapper, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        example = '{"type": "function", "function": {"name": ...}}'
        raise TypeError(f"{place}: expected a dict such as {example}, but got {wrapper!r:.200}")
    return function


def _listed(items: object, place: str) -> Sequence[Any]:
    if isinstance(items, str) or not isinstance(items, Sequence):
        raise TypeError(f"{place}: expected a list, but got {items!r:.200}")
    return items


def _text(fields: Mapping[str, Any], key: str, place: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str | None):
        raise TypeError(f"{place}.{key}: expected a string, but got {value!r:.200}")
    return value or ""


def _refuse_others(fields: Mapping[str, Any], known: Sequence[str], place: str) -> None:
    """OpenAI's client adds keys of its own, which hold nothing."""
    for key, value in fields.items():
        if key not in known and value:
            raise TypeError(f"{place}: there is no key {key!r}; there are {', '.join(known)}")
