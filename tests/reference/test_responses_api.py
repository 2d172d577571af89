"""/v1/responses, through the official client, whose types check every answer and event."""

import json
from typing import Literal

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter
from scripted_agent import (
    ANSWER,
    CALLS,
    CHAT_TOOLS,
    QUESTION,
    REMARK,
    REMINDER,
    RESULTS,
    SYSTEM,
    THOUGHT,
    serve_failing_agent,
    write_agent,
)
from serving import serve

TOOLS = [{"type": "function", **tool["function"]} for tool in CHAT_TOOLS]
FIRST = {"model": "m", "instructions": SYSTEM, "input": QUESTION, "tools": TOOLS}
EVENT = TypeAdapter(ResponseStreamEvent)


@pytest.fixture(scope="module")
def server(test_data, tmp_path_factory):
    folder = write_agent(tmp_path_factory.mktemp("agent"), test_data)
    with serve(folder, "--payload-limit", "8M") as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="mine", max_retries=0) as client:
        yield client


def whole(client, **request):
    return Response.model_validate(client.responses.create(**request).to_dict())


def streamed(client, **request):
    """The last event's response, which the events before it have to add up to."""
    stream = client.responses.create(stream=True, **request)
    events = [EVENT.validate_python(event.to_dict()) for event in stream]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "response.in_progress"]
    response = events[-1].response
    assert events[-1].type == f"response.{response.status}"
    for index, item in enumerate(response.output):
        added, *within, done = (e for e in events if getattr(e, "output_index", None) == index)
        assert (added.type, added.item.id) == ("response.output_item.added", item.id)
        assert (done.type, done.item) == ("response.output_item.done", item)
        assert {event.item_id for event in within} == {item.id}
        text = "".join(event.delta for event in within if event.type.endswith(".delta"))
        assert text == (item.arguments if item.type == "function_call" else item.content[0].text)
    return response


def accumulated(client, **request):
    with client.responses.stream(**request) as stream:
        return stream.get_final_response()


def calls_of(response):
    return [item for item in response.output if item.type == "function_call"]


def results_for(response):
    """What an agent sends next: its tools' results, and a late instruction."""
    outputs = [RESULTS[0], [{"type": "input_text", "text": RESULTS[1]}]]
    results = [
        {"type": "function_call_output", "call_id": call.call_id, "output": output}
        for call, output in zip(calls_of(response), outputs, strict=True)
    ]
    return [*results, {"role": "developer", "content": REMINDER}]


@pytest.mark.parametrize("ask", [whole, streamed, accumulated])
def test_a_tool_loop(client, ask):
    first = ask(client, **{**FIRST, "tools": [{"type": "web_search"}, *TOOLS]})
    assert [item.type for item in first.output[:2]] == ["reasoning", "message"]
    assert (first.output[0].content[0].text, first.output_text) == (THOUGHT, REMARK)
    assert [(call.name, json.loads(call.arguments)) for call in calls_of(first)] == CALLS
    assert len(THOUGHT) <= first.usage.output_tokens_details.reasoning_tokens < len(THOUGHT) + 5

    question = {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]}
    references = [{"type": "item_reference", "id": item.id} for item in first.output]
    for past in (
        {"input": [question, *first.output, *results_for(first)], "store": False},
        {"input": [question, *references, *results_for(first)]},
        {"input": results_for(first), "previous_response_id": first.id},
    ):
        second = ask(client, **{**FIRST, **past})
        assert (second.status, second.output_text) == ("completed", ANSWER)
        assert second.usage.input_tokens_details.cached_tokens >= first.usage.input_tokens


@pytest.mark.parametrize("ask", [whole, streamed])
def test_a_response_that_is_cut_off(client, ask):
    response = ask(client, **FIRST, max_output_tokens=5)
    assert response.status == response.output[0].status == "incomplete"
    assert response.incomplete_details.reason == "max_output_tokens"
    assert response.usage.output_tokens == response.max_output_tokens == 5


def test_tool_choice(client):
    def called(**fields):
        return [call.name for call in calls_of(whole(client, **{**FIRST, **fields}))]

    clock = {"type": "function", "name": "clock"}
    assert called(parallel_tool_calls=False) == ["weather"]
    assert called(tool_choice="none") == []
    assert called(tool_choice=clock) == ["clock"]
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [clock]}
    assert called(tool_choice=allowed) == ["clock"]
    # The model is not shown a tool that is ruled out, so this is the prompt of its script.
    more = [*TOOLS, {"type": "function", "name": "delete"}]
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": TOOLS}
    assert called(tools=more, tool_choice=allowed) == ["weather", "clock"]


def test_a_namespace_of_functions(client):
    space = {"type": "namespace", "name": "city", "description": "", "tools": TOOLS[1:]}
    (call,) = calls_of(whole(client, input="Hi", tools=[space], tool_choice="required"))
    assert (call.namespace, call.name) == ("city", "clock")


def test_structured_text(client):
    class Place(BaseModel):
        city: Literal["Köln", "Oslo"]

    response = client.responses.parse(input="Hi", text_format=Place, reasoning={"effort": "none"})
    assert isinstance(response.output_parsed, Place)


def test_text_never_becomes_a_special_token(client):
    def tokens(text):
        result = {"type": "function_call_output", "call_id": "a", "output": text}
        items = [{"role": "user", "content": text}, result, {"role": "system", "content": text}]
        return whole(client, instructions=text, input=items).usage.input_tokens

    assert tokens("<|end|>") == tokens("<|and|>")


def test_a_stored_response_is_its_clients_alone(client):
    response = whole(client, **FIRST, metadata={"case": "7"})
    assert client.responses.retrieve(response.id).to_dict() == response.to_dict()

    def assert_out_of_reach(other, response):
        for use in (other.responses.retrieve, other.responses.delete):
            with pytest.raises(openai.NotFoundError):
                use(response.id)
        with pytest.raises(openai.BadRequestError) as refusal:
            other.responses.create(input="Hi", previous_response_id=response.id)
        assert refusal.value.code == "previous_response_not_found"
        with pytest.raises(openai.BadRequestError, match="not stored"):
            other.responses.create(input=[{"id": response.output[0].id}])

    stranger = client.with_options(api_key="theirs")
    assert_out_of_reach(stranger, response)
    assert whole(stranger, **FIRST).usage.input_tokens_details.cached_tokens == 0
    assert_out_of_reach(client, whole(client, **FIRST, store=False))

    later = whole(client, **{**FIRST, "input": []}, previous_response_id=response.id)
    client.responses.delete(response.id)
    assert_out_of_reach(client, response)
    assert whole(client, input="Hi", previous_response_id=later.id).status == "completed"


def test_input_tokens_are_counted_and_other_routes_say_that_they_lack(client):
    response = whole(client, **FIRST)
    assert client.responses.input_tokens.count(**FIRST).input_tokens == response.usage.input_tokens
    for ask in client.responses.input_items.list, client.responses.cancel:
        with pytest.raises(openai.NotFoundError, match="not supported"):
            ask(response.id)
    with pytest.raises(openai.NotFoundError, match="not supported"):
        client.responses.compact(model="m", input="Hi")


def test_a_request_recalls_only_so_much(client):
    # The template leaves out reasoning from before the last question, so this fits the context.
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a" * (4 << 20)}]}
    large = whole(client, input=[thought, {"role": "user", "content": "Hi"}])
    with pytest.raises(openai.BadRequestError, match="stored bytes"):
        client.responses.create(input="Hi", previous_response_id=large.id)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": []}, "input"),
        ({"input": "a" * 5000}, "input"),
        ({"input": [7]}, "input[0]"),
        ({"input": [{"id": ""}]}, "input[0].id"),
        ({"input": [{"role": "robot", "content": ""}]}, "input[0].role"),
        ({"input": [{"content": [{"type": "input_image"}], "role": "user"}]}, "content[0].type"),
        ({"input": [{"type": "function_call", "name": "f", "arguments": ""}]}, "input[0].call_id"),
        ({"input": [{"type": "computer_call"}]}, "input[0].type"),
        ({"tools": [TOOLS[0], TOOLS[0]]}, "tools[1].name"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"tool_choice": {"type": "function", "name": "f"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"metadata": 5}, "metadata"),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"n": 2}, "n"),
    ],
)
def test_refusals_name_their_field(client, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.responses.create(**FIRST, stream=True, extra_body=fields)
    assert refusal.value.param.endswith(param)
    assert param in refusal.value.body["message"]


def test_a_reply_that_fails(test_data, tmp_path):
    with (
        serve_failing_agent(tmp_path, test_data) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="mine", max_retries=0) as client,
    ):
        failed = streamed(client, **FIRST)
        assert (failed.status, failed.error.code) == ("failed", "server_error")
        with pytest.raises(openai.InternalServerError, match="safetensors"):
            whole(client, **FIRST)


def test_the_models_card_has_its_context(server, client):
    (card,) = client.models.list()
    assert (
        card.max_model_len == card.context_length == server.get("/info").json()["max_input_length"]
    )
