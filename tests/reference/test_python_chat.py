"""Tools, schemas and batches through Generator, and a Generator that is served."""

import json

import openai
import pytest
import wick
from chats import WEATHER as WEATHER_TOOL
from python_support import run_quietly
from scripted_models import write_scripted_model
from test_openai_tools import (
    PHI,
    QUESTION,
    QWEN3,
    THOUGHT,
    TOOLS,
    WEATHER,
    Clock,
    Weather,
    hermes_call,
)
from text_models import write_text_model
from transformers import AutoTokenizer

GREEDY = {"max_tokens": 8, "temperature": 0}


@pytest.fixture
def scripted(test_data, tmp_path):
    """Gives a model that would answer QUESTION with `reply`."""

    def load(template, reply, **options):
        source = (test_data / "chat-templates" / f"{template}.jinja").read_text()
        write_scripted_model(tmp_path, source, reply, QUESTION, **options)
        return wick.Generator(tmp_path, device="cpu")

    return load


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_text_model(tmp_path_factory.mktemp("text"), {})


def test_reasoning_and_calls_are_told_apart_whole_or_streamed(scripted):
    written = f"{THOUGHT}One moment.\n{hermes_call(*WEATHER)}"
    model = scripted(QWEN3, written, tools=TOOLS)
    reply = model.chat(QUESTION, tools=TOOLS)
    assert (reply.text, reply.reasoning, reply.content) == (written, "Hm, a < b.", "One moment.")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [WEATHER]
    assert reply.finish_reason == "tool_calls"

    *pieces, call, done = model.stream_events(QUESTION, tools=TOOLS)
    for kind, text in [("reasoning", reply.reasoning), ("text", reply.content)]:
        assert "".join(piece.text for piece in pieces if piece.kind == kind) == text
    assert (call.call.name, done.finish_reason) == ("weather", "tool_calls")


def test_a_call_and_its_result_are_replayed_as_transformers_does(scripted, tmp_path):
    model = scripted(QWEN3, THOUGHT + hermes_call(*WEATHER), tools=[WEATHER_TOOL])
    reply = model.chat(QUESTION, tools=[WEATHER_TOOL])
    result = {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "Rain"}
    messages = [*QUESTION, reply.message, result]
    expected = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(
        messages, tools=[WEATHER_TOOL], add_generation_prompt=True, return_dict=False
    )
    assert model.chat(messages, tools=[WEATHER_TOOL], max_tokens=1).prompt_tokens == len(expected)
    assert model.generate(expected, max_tokens=1).cached_tokens == len(expected) - 1


def test_a_pydantic_class_is_a_schema(scripted):
    model = scripted(PHI, "{ is no JSON")
    for reply in model.chat_batch([QUESTION] * 3, json_schema=Weather, temperature=1, seed=1):
        Weather.model_validate_json(reply.content)
    tools = [{"name": "clock", "parameters": Clock}]
    (call,) = model.chat(QUESTION, tools=tools, tool_choice="required").tool_calls
    assert json.loads(call.arguments) == {"zone": "UTC"}
    with pytest.raises(TypeError, match="json_schema: expected a dict or a Pydantic class"):
        model.chat(QUESTION, json_schema=dict)
    with pytest.raises(TypeError, match=r"tools\[0\]: expected a dict"):
        model.chat(QUESTION, tools=[print])


def test_a_batch_takes_texts_and_ids(folder):
    model = wick.Generator(folder, device="cpu")
    prompts = ["Café", [5, 6, 7], "a b c"]
    alone = [model.generate(prompt, **GREEDY).tokens for prompt in prompts]
    events = []
    replies = model.generate_batch(prompts, on_event=events.append, **GREEDY)
    assert [reply.tokens for reply in replies] == alone
    assert sorted(event.index for event in events if event.kind == "done") == [0, 1, 2]


def test_a_server_answers_as_its_generator_does(folder):
    model = wick.Generator(folder, device="cpu")
    expected = model.chat(QUESTION, **GREEDY).text
    log = []
    options = {"port": 0, "api_key": "k", "defaults": GREEDY, "on_request": log.append}
    with (
        wick.Server(model, **options) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="k") as client,
    ):
        answer = client.chat.completions.create(model="m", messages=QUESTION)
    assert answer.choices[0].message.content == expected
    assert [(entry.path, entry.status) for entry in log] == [("/v1/chat/completions", 200)]
    assert model.chat(QUESTION, **GREEDY).text == expected
    with pytest.raises(TypeError, match="no option 'prot'"):
        wick.Server(model, prot=0)


def test_ctrl_c_stops_serving_and_a_forgotten_server_lets_python_exit(folder):
    code = f"""
import signal, urllib.request, wick
model = wick.Generator({str(folder)!r}, device="cpu")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 1)
wick.serve(model, port=0, max_batch_requests=1)
server = wick.Server(model, port=0, max_batch_requests=1, on_request=lambda _: None)
direct = urllib.request.build_opener(urllib.request.ProxyHandler({{}}))
print(direct.open(server.url + "/health").status)
"""
    assert run_quietly(code) == "200\n"
