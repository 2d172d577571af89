"""/v1/messages, through the official client, whose types check every answer and event."""

from typing import Literal

import anthropic
import pytest
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent
from pydantic import BaseModel, TypeAdapter
from scripted_agent import (
    ANSWER,
    CALLS,
    DESCRIPTION,
    QUESTION,
    REMARK,
    REMINDER,
    RESULTS,
    SCHEMAS,
    SYSTEM,
    THOUGHT,
    serve_failing_agent,
    write_agent,
)
from serving import serve

TOOLS = [{"name": n, "description": DESCRIPTION, "input_schema": s} for n, s in SCHEMAS.items()]
CHAT = {
    "model": "m",
    "system": SYSTEM,
    "messages": [{"role": "user", "content": QUESTION}],
    "tools": TOOLS,
    "thinking": {"type": "adaptive"},
}
FIRST = {**CHAT, "max_tokens": 500}
PREFILLED = [*CHAT["messages"], {"role": "assistant", "content": "It rains"}]
EVENT = TypeAdapter(RawMessageStreamEvent)


@pytest.fixture(scope="module")
def server(test_data, tmp_path_factory):
    folder = write_agent(tmp_path_factory.mktemp("agent"), test_data)
    with serve(folder, "--api-key", "s3cret") as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with anthropic.Anthropic(base_url=server.url, api_key="s3cret", max_retries=0) as client:
        yield client


def whole(client, **fields):
    return Message.model_validate(client.messages.create(**{**FIRST, **fields}).to_dict())


def streamed(client, **fields):
    request = {**FIRST, **fields}
    stream = client.messages.create(stream=True, **request)
    types = [EVENT.validate_python(event.to_dict()).type for event in stream]
    assert [types[0], *types[-2:]] == ["message_start", "message_delta", "message_stop"]
    with client.messages.stream(**request) as stream:
        message = stream.get_final_message()
    assert types.count("content_block_start") == len(message.content)
    assert types.count("content_block_stop") == len(message.content)
    return message


def calls_of(message):
    return [block for block in message.content if block.type == "tool_use"]


def prompt_tokens(message):
    return message.usage.input_tokens + message.usage.cache_read_input_tokens


def billed(turn):
    """A coding agent's system prompt."""
    line = f"x-anthropic-billing-header: cc_version=2; cch={turn:05x};"
    cached = {"cache_control": {"type": "ephemeral"}}
    return [{"type": "text", "text": line}, {"type": "text", "text": SYSTEM, **cached}]


@pytest.mark.parametrize("ask", [whole, streamed])
def test_a_tool_loop(client, ask):
    search = {"type": "web_search_20250305", "name": "web_search"}
    first = ask(client, system=billed(1), tools=[search, *TOOLS])
    assert (first.content[0].thinking, first.content[1].text) == (THOUGHT, REMARK)
    assert first.content[0].signature
    assert [(call.name, call.input) for call in calls_of(first)] == CALLS
    assert first.stop_reason == "tool_use"
    assert client.messages.count_tokens(**CHAT).input_tokens == prompt_tokens(first)

    contents = [RESULTS[0], [{"type": "text", "text": RESULTS[1]}]]
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": content}
        for call, content in zip(calls_of(first), contents, strict=True)
    ]
    messages = [
        *CHAT["messages"],
        {"role": "assistant", "content": first.content},
        {"role": "user", "content": results},
        {"role": "system", "content": REMINDER},
    ]
    second = ask(client, system=billed(2), messages=messages)
    assert ([block.text for block in second.content], second.stop_reason) == ([ANSWER], "end_turn")
    assert second.usage.cache_read_input_tokens >= prompt_tokens(first)


def test_a_budget_cuts_the_thinking_short(client):
    thinking = whole(client, thinking={"type": "enabled", "budget_tokens": 4}).content[0].thinking
    assert THOUGHT.startswith(thinking) and 0 < len(thinking) <= 4


def test_a_last_message_of_the_assistant_is_left_open(client):
    def count(messages):
        return client.messages.count_tokens(**{**CHAT, "messages": messages}).input_tokens

    # Each byte is a token, and so are the two markers.
    assert count(PREFILLED) - count(CHAT["messages"]) == 2 + len("\n\n\n\nIt rains")


@pytest.mark.parametrize("ask", [whole, streamed])
def test_why_a_message_stops(client, ask):
    cut = ask(client, max_tokens=5)
    assert (cut.stop_reason, cut.usage.output_tokens) == ("max_tokens", 5)
    stopped = ask(client, stop_sequences=["never", " mom"])
    assert (stopped.stop_reason, stopped.stop_sequence) == ("stop_sequence", " mom")
    assert stopped.content[-1].text == "One"


def test_the_end_of_the_context(client):
    full = whole(client, max_tokens=5000, extra_body={"ignore_eos": True})
    assert full.stop_reason == "model_context_window_exceeded"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        whole(client, system="a" * 5000)


def test_thinking_is_off_unless_it_is_asked_for(client):
    def tokens(thinking):
        return client.messages.count_tokens(**{**CHAT, "thinking": thinking}).input_tokens

    # The template closes the reasoning itself.
    assert tokens(anthropic.omit) == tokens({"type": "disabled"}) > tokens({"type": "adaptive"})
    thinks_anyway = {"chat_template_kwargs": {"enable_thinking": True}}
    message = whole(client, thinking=anthropic.omit, extra_body=thinks_anyway)
    assert message.content[0].text == REMARK


def test_tool_choice(client):
    def called(**choice):
        return [call.name for call in calls_of(whole(client, tool_choice=choice))]

    assert called(type="auto", disable_parallel_tool_use=True) == ["weather"]
    assert called(type="none") == []
    assert called(type="tool", name="clock") == ["clock"]
    assert len(called(type="any")) == 1


def test_structured_output(client):
    class Place(BaseModel):
        city: Literal["Köln", "Oslo"]

    request = {"model": "m", "max_tokens": 200, "messages": CHAT["messages"]}
    assert isinstance(client.messages.parse(**request, output_format=Place).parsed_output, Place)


def test_text_never_becomes_a_special_token(client):
    def tokens(text):
        result = {"type": "tool_result", "tool_use_id": "a", "content": text}
        messages = [
            {"role": "user", "content": text},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": text}]},
            {"role": "user", "content": [result]},
            {"role": "system", "content": text},
        ]
        return client.messages.count_tokens(model="m", system=text, messages=messages).input_tokens

    assert tokens("<|end|>") == tokens("<|and|>")


def test_users_share_no_prefixes(client):
    def cached(user):
        return whole(client, metadata={"user_id": user}).usage.cache_read_input_tokens > 0

    assert [cached(user) for user in ("ada", "bob", "ada")] == [False, False, True]


def test_the_key_is_taken_in_either_header(server, client):
    with pytest.raises(anthropic.AuthenticationError) as refusal:
        whole(client.with_options(api_key="wrong"))
    assert ErrorResponse.model_validate(refusal.value.body).error.type == "authentication_error"
    assert server.post("/v1/messages", FIRST, {"Authorization": "Bearer s3cret"}).status == 200


def test_a_reply_that_fails(test_data, tmp_path):
    with (
        serve_failing_agent(tmp_path, test_data) as server,
        anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0) as client,
    ):
        for ask in (streamed, whole):
            with pytest.raises(anthropic.APIStatusError) as failure:
                ask(client)
            assert ErrorResponse.model_validate(failure.value.body).error.type == "api_error"


def test_models_are_listed_and_refused_in_its_form(client):
    (card,) = client.models.list()
    assert (card.type, card.display_name) == ("model", card.id) and card.created_at.year > 2000
    for key, kind in ("s3cret", "not_found_error"), ("wrong", "authentication_error"):
        with pytest.raises(anthropic.APIStatusError) as refusal:
            client.with_options(api_key=key).models.retrieve("other")
        assert ErrorResponse.model_validate(refusal.value.body).error.type == kind


def test_the_servers_own_refusals_are_in_its_form(server):
    key = {"x-api-key": "s3cret"}
    for response, kind in (
        (server.post("/v1/messages", b"{", key), "invalid_request_error"),
        (server.post("/v1/messages", FIRST, {"Origin": "http://a.test"}), "permission_error"),
        (server.post("/v1/messages/batches", {}, key), "not_found_error"),
    ):
        assert ErrorResponse.model_validate(response.json()).error.type == kind


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": []}, "messages is empty"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "content[0].type"),
        ({"messages": PREFILLED, "tool_choice": {"type": "any"}}, "cannot be continued"),
        ({"system": 7}, "system"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop_sequences": [1]}, "stop_sequences[0]"),
        ({"tools": [{"input_schema": {}}]}, "tools[0].name"),
        ({"tool_choice": {"type": "tool", "name": "f"}}, "tool_choice"),
        ({"output_config": {"format": {"type": "xml"}}}, "output_config.format.type"),
    ],
)
def test_refusals_name_their_cause(client, fields, cause):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        client.messages.create(**FIRST, stream=True, extra_body=fields)
    error = ErrorResponse.model_validate(refusal.value.body).error
    assert error.type == "invalid_request_error"
    assert cause in error.message
