"""A long conversation is read once, through each API.

Its template refuses a late system message. Each generator gives, for each turn, the tokens of the
prompt and how many of them were cached.
"""

import pytest
from scripted_agent import QUESTION, REMINDER, SYSTEM, template_of
from scripted_models import END, write_scripted_model
from serving import serve

TURNS = 30
CONTEXT = 12_000
ASKED = {"role": "user", "content": QUESTION}


@pytest.fixture(scope="module")
def server(test_data, tmp_path_factory):
    template = template_of(test_data, "Qwen3.5-4B")
    folder = write_scripted_model(tmp_path_factory.mktemp("mute"), template, END * CONTEXT, [ASKED])
    with serve(folder) as server:
        yield server


def ask(server, path, **request):
    response = server.post(path, request, {"x-api-key": path})
    assert response.status == 200, response.body
    return response.json()


def chats(server):
    messages = [{"role": "system", "content": SYSTEM}, ASKED]
    for turn in range(TURNS):
        usage = ask(server, "/v1/chat/completions", messages=messages)["usage"]
        yield usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]
        call = {"id": f"c{turn}", "function": {"name": "clock", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": f"{turn}:00"},
            {"role": "system", "content": REMINDER},
        ]


def responses(server):
    past = {"input": [ASKED]}
    for turn in range(TURNS):
        response = ask(server, "/v1/responses", instructions=SYSTEM, **past)
        usage = response["usage"]
        yield usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]
        items = [
            {"type": "function_call", "call_id": f"c{turn}", "name": "clock", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{turn}", "output": f"{turn}:00"},
            {"role": "developer", "content": REMINDER},
        ]
        past = {"input": items, "previous_response_id": response["id"]}


def messages(server):
    turns = [ASKED]
    for turn in range(TURNS):
        texts = [f"x-anthropic-billing-header: cch={turn};", SYSTEM]
        system = [{"type": "text", "text": text} for text in texts]
        usage = ask(server, "/v1/messages", system=system, messages=turns, max_tokens=9)["usage"]
        cached = usage["cache_read_input_tokens"]
        yield usage["input_tokens"] + cached, cached
        call = {"type": "tool_use", "id": f"c{turn}", "name": "clock", "input": {}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": f"{turn}:00"}
        turns += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
            {"role": "system", "content": REMINDER},
        ]


@pytest.mark.parametrize("api", [chats, responses, messages])
def test_a_conversation_reuses_what_it_repeats(server, api):
    prompts, cached = zip(*api(server), strict=True)
    assert prompts[-1] > 100 * TURNS
    assert sum(cached) >= 0.95 * sum(prompts[:-1])
