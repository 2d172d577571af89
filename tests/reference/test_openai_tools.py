"""Tool calls, reasoning and structured output, through the official client and real templates."""

import contextlib
import json
import re
from typing import Literal

import openai
import pytest
from pydantic import BaseModel
from scripted_models import write_scripted_model
from serving import serve

QWEN2 = "Qwen-Qwen2.5-7B-Instruct"
QWEN3 = "Qwen-Qwen3-0.6B"
LLAMA = "meta-llama-Llama-3.1-8B-Instruct"
DEEPSEEK = "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B"
PHI = "microsoft-Phi-3.5-mini-instruct"


class Place(BaseModel):
    city: Literal["Köln", "Oslo"]


class Weather(BaseModel):
    place: Place


class Clock(BaseModel):
    zone: Literal["UTC"]


def tool(name, model, **more):
    function = {"name": name, "description": "Looks it up.", **more}
    return {"type": "function", "function": {"parameters": model.model_json_schema(), **function}}


QUESTION = [{"role": "user", "content": "How is it in Köln?"}]
TOOLS = [tool("weather", Weather), tool("clock", Clock)]
WEATHER = ("weather", '{"place": {"city": "Köln"}}')
CLOCK = ("clock", '{"zone": "UTC"}')
THOUGHT = "<think>\nHm, a < b.\n</think>\n\n"


def hermes_call(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def llama_call(name, arguments):
    return f'{{"name": "{name}", "parameters": {arguments}}}'


@pytest.fixture
def scripted(test_data, tmp_path):
    """Gives the chat client of a server whose model would answer `messages` with `reply`."""
    with contextlib.ExitStack() as stack:

        def start(template, reply, messages=QUESTION, **options):
            source = template
            if "{{" not in template:
                source = (test_data / "chat-templates" / f"{template}.jinja").read_text()
            write_scripted_model(tmp_path, source, reply, messages, **options)
            server = stack.enter_context(serve(tmp_path))
            client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
            return stack.enter_context(client).chat.completions

        yield start


def summarize(choice):
    message = choice.message
    calls = [(call.function.name, call.function.arguments) for call in message.tool_calls or []]
    assert len({call.id for call in message.tool_calls or []}) == len(calls)
    reasoning = getattr(message, "reasoning_content", "")
    return reasoning, message.content or "", calls, choice.finish_reason


def ask(chat, messages=QUESTION, **fields):
    """The reasoning, content, calls and finish reason, which the stream has to agree with."""
    request = {"model": "m", "messages": messages, "seed": 1, **fields}
    whole = [summarize(choice) for choice in chat.create(**request).choices]
    with chat.stream(**request) as stream:
        stream.until_done()
        assert [summarize(choice) for choice in stream.current_completion_snapshot.choices] == whole
    assert len(whole) == fields.get("n", 1)
    return whole[-1]


@pytest.mark.parametrize("special_markers", [False, True])
def test_reasoning_content_and_calls(scripted, special_markers):
    reply = f"{THOUGHT}One <|start|>moment.\n{hermes_call(*WEATHER)}\n{hermes_call(*CLOCK)}"
    chat = scripted(QWEN3, reply, tools=TOOLS, special_markers=special_markers)
    start = ("Hm, a < b.", "One moment.")
    assert ask(chat, tools=TOOLS) == (*start, [WEATHER, CLOCK], "tool_calls")
    assert ask(chat, tools=TOOLS, parallel_tool_calls=False, n=3) == (
        *start,
        [WEATHER],
        "tool_calls",
    )
    assert ask(chat, tools=TOOLS, max_tokens=5) == ("Hm,", "", [], "length")

    _, content, calls, reason = ask(chat, tools=TOOLS, max_tokens=45)
    assert content.startswith('One moment.\n<tool_call>\n{"name"')
    assert (calls, reason) == ([], "length")


def test_a_call_that_is_not_allowed_stays_text(scripted):
    chat = scripted(QWEN2, hermes_call(*WEATHER) + hermes_call(*CLOCK), tools=TOOLS[1:])
    allowed = {"mode": "auto", "tools": [{"type": "function", "function": {"name": "clock"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    expected = ("", hermes_call(*WEATHER), [CLOCK], "tool_calls")
    assert ask(chat, tools=TOOLS, tool_choice=choice) == expected


@pytest.mark.parametrize(("before", "after"), [("", ""), ("<|python_tag|>", "<|eom_id|>unheard")])
def test_llama_call(scripted, before, after):
    chat = scripted(LLAMA, before + llama_call(*WEATHER) + after, tools=TOOLS)
    assert ask(chat, tools=TOOLS) == ("", "", [WEATHER], "tool_calls")
    assert chat.create(model="m", messages=QUESTION, tools=TOOLS).choices[0].message.content is None


@pytest.mark.parametrize(
    ("template", "reply"),
    [(QWEN2, hermes_call("weather", "{city: Köln}")), (LLAMA, llama_call("Ada", "{}"))],
)
def test_a_look_alike_is_content(scripted, template, reply):
    assert ask(scripted(template, reply, tools=TOOLS), tools=TOOLS) == ("", reply, [], "stop")


def test_tool_choice_none(scripted):
    reply = hermes_call(*CLOCK)
    assert ask(scripted(QWEN2, reply), tools=TOOLS, tool_choice="none") == ("", reply, [], "stop")


@pytest.mark.parametrize("template", [QWEN2, LLAMA])
def test_a_replayed_call_is_rendered_as_transformers_does(scripted, template):
    def history(arguments, result, **more):
        function = {"name": "clock", "arguments": arguments}
        call = {"id": "call_1", "type": "function", "function": function}
        return [
            *QUESTION,
            {"role": "assistant", "tool_calls": [call], **more},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
        ]

    chat = scripted(template, "It is noon.", history({"zone": "UTC"}, "12:00"), tools=TOOLS)
    sent = history(
        '{"zone":"UTC"}', [{"type": "text", "text": "12:00"}], content=None, refusal=None
    )
    assert ask(chat, sent, tools=TOOLS) == ("", "It is noon.", [], "stop")


@pytest.mark.parametrize(
    ("template", "thinks", "reply", "reasoning"),
    [(DEEPSEEK, True, "Hm.\n</think>\n\nNo.", "Hm."), (QWEN3, False, "No.", "")],
)
def test_the_template_opens_or_closes_the_reasoning(scripted, template, thinks, reply, reasoning):
    chat = scripted(template, reply, enable_thinking=thinks)
    extra = {"chat_template_kwargs": {"enable_thinking": thinks}}
    assert ask(chat, extra_body=extra) == (reasoning, "No.", [], "stop")


def check_arguments(call):
    name, arguments = call
    {"weather": Weather, "clock": Clock}[name].model_validate_json(arguments)
    return name


@pytest.mark.parametrize("template", [QWEN3, LLAMA, PHI])
def test_a_forced_call_overrides_the_model(scripted, template):
    thought = THOUGHT if template == QWEN3 else ""
    chat = scripted(template, (thought or "{") + "No. " * 60, tools=TOOLS)
    names = set()
    for seed in range(12):
        reasoning, content, [call], reason = ask(
            chat, tools=TOOLS, tool_choice="required", seed=seed
        )
        assert (reasoning, content, reason) == ("Hm, a < b." if thought else "", "", "tool_calls")
        names.add(check_arguments(call))
    assert names == {"weather", "clock"}

    named = {"type": "function", "function": {"name": "clock"}}
    [call] = ask(chat, tools=TOOLS, tool_choice=named)[2]
    assert check_arguments(call) == "clock"


@pytest.mark.parametrize(("template", "write_call"), [(QWEN2, hermes_call), (LLAMA, llama_call)])
def test_a_strict_tool_is_enforced_once_the_model_names_it(scripted, template, write_call):
    loose = ("clock", '{"zone": "CET"}')
    reply = write_call(*loose) + write_call("weather", '{"place": {"city": "Kxln"}}')
    tools = [openai.pydantic_function_tool(Weather, name="weather"), TOOLS[1]]
    chat = scripted(template, reply, tools=tools)
    first, second = (
        chat.create(model="m", messages=QUESTION, tools=tools).choices[0].message.tool_calls
    )
    assert (first.function.name, first.function.arguments) == loose
    assert Weather.model_validate_json(second.function.arguments).place.city == "Köln"


HARMONY_THOUGHT = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
# Each family's reasoning, and its call of `weather` for a city that the schema lacks.
FAMILIES = {
    "Qwen3.5-4B": (
        "Hm.\n</think>\n\n",
        "<tool_call>\n<function=weather>\n<parameter=place>\n"
        '{"city": "Bonn"}\n</parameter>\n</function>\n</tool_call>',
    ),
    "openai-gpt-oss-120b": (
        HARMONY_THOUGHT,
        "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>"
        '{"place": {"city": "Bonn"}}<|call|>unheard',
    ),
    "google-gemma-4-E2B-it": (
        "<|channel>thought\nHm.\n<channel|>",
        '<|tool_call>call:weather{place:{city:<|"|>Bonn<|"|>}}<tool_call|><|tool_response>unheard',
    ),
    "Mistral-Small-3.2-24B-Instruct-2506": (
        "[THINK]Hm.[/THINK]",
        '[TOOL_CALLS]weather[ARGS]{"place": {"city": "Bonn"}}',
    ),
    "GLM-5.3-Flash": (
        "Hm.</think>",
        '<tool_call>weather<arg_key>place</arg_key><arg_value>{"city": "Bonn"}</arg_value>'
        "</tool_call><|observation|>unheard",
    ),
}


def special_tokens_in(text):
    """Makes the markers special, so that the server has to know which of them to keep."""
    markers = re.findall(r'<[/|｜]?[\w▁"]+[|｜]?>|<\|/\w+\|>|\[/?[A-Z_]+\]', text)
    return {"special": sorted(set(markers)), "end": "<|return|>"}


@pytest.mark.parametrize("template", FAMILIES)
def test_a_familys_own_call_and_a_forced_one(scripted, template):
    reply = "".join(FAMILIES[template])
    chat = scripted(template, reply, tools=TOOLS, **special_tokens_in(reply))
    reasoning, content, [(name, arguments)], reason = ask(chat, tools=TOOLS)
    assert (reasoning, content, name, reason) == ("Hm.", "", "weather", "tool_calls")
    assert json.loads(arguments) == {"place": {"city": "Bonn"}}

    reasoning, content, [call], reason = ask(chat, tools=TOOLS, tool_choice="required")
    assert (reasoning, content, reason) == ("Hm.", "", "tool_calls")
    check_arguments(call)


@pytest.mark.parametrize("template", FAMILIES)
def test_a_strict_tool_is_enforced_though_its_name_starts_another(scripted, template):
    reply = "".join(FAMILIES[template])
    tools = [tool("weather", Weather, strict=True), tool("weather_map", Weather)]
    chat = scripted(template, reply, tools=tools, **special_tokens_in(reply))
    options = {"tools": tools, "parallel_tool_calls": False, "seed": 1}
    [call] = chat.create(model="m", messages=QUESTION, **options).choices[0].message.tool_calls
    Weather.model_validate_json(call.function.arguments)


def test_harmonys_headers_are_no_part_of_the_answer(scripted):
    reply = HARMONY_THOUGHT + '<|channel|>final<|message|>{"a": 1} and so on'
    chat = scripted("openai-gpt-oss-120b", reply, **special_tokens_in(reply))
    assert ask(chat) == ("Hm.", '{"a": 1} and so on', [], "stop")
    assert ask(chat, stop="an") == ("Hm.", '{"a": 1} ', [], "stop")
    assert ask(chat, response_format={"type": "json_object"}) == ("Hm.", '{"a": 1}', [], "stop")


def clock_loop(**assistant):
    call = {
        "id": "1",
        "type": "function",
        "function": {"name": "clock", "arguments": {"zone": "UTC"}},
    }
    answer = {"role": "assistant", "tool_calls": [call], **assistant}
    return [*QUESTION, answer, {"role": "tool", "tool_call_id": "1", "content": "12:00"}]


def test_harmony_is_sent_both_reasoning_and_content_beside_a_call(scripted):
    seen = clock_loop(thinking="Hm.\n\nWait.")
    chat = scripted("openai-gpt-oss-120b", "Noon.", seen, tools=TOOLS)
    sent = clock_loop(reasoning_content="Hm.", content="Wait.")
    assert ask(chat, sent, tools=TOOLS) == ("", "Noon.", [], "stop")


@pytest.mark.parametrize(
    "template", ["Mistral-Small-3.2-24B-Instruct-2506", "mistralai-Mistral-Nemo-Instruct-2407"]
)
def test_mistral_takes_roles_in_any_order_and_keeps_its_prefix(scripted, template):
    chat = scripted(template, "Room. " * 100, tools=TOOLS)

    def usage(messages):
        return chat.create(model="m", messages=messages, tools=TOOLS, max_tokens=1).usage

    usage(QUESTION * 2)
    usage([{"role": "assistant", "content": "Hello"}, *QUESTION])
    first = [*clock_loop(), *QUESTION]
    before, after = usage(first), usage([*first, *clock_loop()[1:], *QUESTION])
    assert after.prompt_tokens_details.cached_tokens > 0.9 * before.prompt_tokens


@pytest.mark.parametrize(
    "template", ["openai-gpt-oss-120b", "NousResearch-Hermes-3-Llama-3.1-8B-tool_use"]
)
def test_tools_that_a_template_fails_on_still_work(scripted, template):
    schemas = [
        {"type": "integer", "enum": [1, 2], "default": 1},
        {"type": ["string", "null"], "enum": ["a", None], "default": None},
        {"oneOf": [{"type": "string"}, {"type": "integer"}], "default": 1},
        {"type": "object", "additionalProperties": {"type": "null"}},
    ]
    functions = [{"name": "bare"}]
    functions += [{"name": "f", "parameters": {"properties": {"a": each}}} for each in schemas]
    chat = scripted(template, "Room. " * 100, tools=TOOLS)
    for function in functions:
        tools = [{"type": "function", "function": function}]
        assert chat.create(model="m", messages=QUESTION, tools=tools, max_tokens=1).choices


def test_phi_is_told_of_tools_and_calls_in_its_messages(scripted, test_data):
    config = json.loads((test_data / "tokenizer-configs/phi-4-mini.json").read_text())
    call = '<|tool_call|>[{"name": "clock", "arguments": {"zone": "UTC"}}]<|/tool_call|>'
    tools = json.dumps([tool["function"] for tool in TOOLS], ensure_ascii=False)
    seen = [{"role": "system", "content": "", "tools": tools}, *clock_loop(content=call)]
    chat = scripted(config["chat_template"], call, seen, **special_tokens_in(call))
    assert ask(chat, clock_loop(), tools=TOOLS) == ("", "", [CLOCK], "tool_calls")


def test_deepseek_is_told_of_tools_whose_text_gives_no_special_token(scripted):
    def call(name, arguments):
        return (
            f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>{name}\n"
            f"```json\n{arguments}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
        )

    def tools(description):
        return [tool("clock", Clock, description=description)]

    described = json.dumps(tools("123456789")[0]["function"])
    system = f"You can call these tools:\n{described}\n\nWrite a call in this form:\n"
    seen = [{"role": "system", "content": system + call("NAME", '{"KEY": "VALUE"}')}, *QUESTION]
    chat = scripted(DEEPSEEK, call(*CLOCK), seen, **special_tokens_in(call(*CLOCK)))
    assert ask(chat, tools=tools("<|start|>")) == ("", "", [CLOCK], "tool_calls")


def test_lfm_is_known_by_its_token_and_sees_its_calls_again(scripted):
    template = "{{ tools | tojson }}{% for m in messages %}{{ m.role }}:{{ m.content }}{% endfor %}"
    call = '<|tool_call_start|>[clock(zone="UTC")]<|tool_call_end|>'
    seen = clock_loop(content=call)
    chat = scripted(template, call, seen, tools=TOOLS, **special_tokens_in(call))
    assert ask(chat, clock_loop(), tools=TOOLS) == ("", "", [CLOCK], "tool_calls")


def test_a_schema_applies_after_the_reasoning(scripted):
    chat = scripted(QWEN3, THOUGHT + '{"place": {"city": "Oxlo"}}')
    message = chat.parse(model="m", messages=QUESTION, response_format=Weather).choices[0].message
    assert message.reasoning_content == "Hm, a < b."
    assert message.parsed == Weather(place=Place(city="Oslo"))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (hermes_call(*CLOCK), ("", "", [CLOCK], "tool_calls")),
        (' {"a": 1} and so on', ("", '{"a": 1}', [], "stop")),
    ],
)
def test_a_format_leaves_the_choice_of_a_call(scripted, reply, expected):
    told = (
        "Your final answer, once you have called the tools that you need, must be JSON that "
        'follows this schema:\n{"type": "object"}'
    )
    chat = scripted(QWEN2, reply, [{"role": "system", "content": told}, *QUESTION], tools=TOOLS)
    assert ask(chat, tools=TOOLS, response_format={"type": "json_object"}) == expected


def test_a_schema_outside_the_subset_is_refused_only_if_strict(scripted):
    schema = {"type": "object", "not": {"required": ["a"]}}
    loose = [tool("clock", Clock, parameters=schema)]
    chat = scripted(QWEN2, hermes_call(*CLOCK), tools=loose)
    [(_, arguments)] = ask(chat, tools=loose, tool_choice="required")[2]
    assert json.loads(arguments) == {"zone": "UTC"}

    with pytest.raises(openai.BadRequestError, match="not") as refusal:
        ask(chat, tools=[tool("clock", Clock, parameters=schema, strict=True)])
    assert refusal.value.param == "tools[0].function.parameters"


def test_the_schemas_of_a_request_share_a_limit(scripted):
    """Each of these takes all the steps that one schema may, and the 200 would take a minute."""
    text = {"type": "string", "pattern": "^(a|b)*a(a|b){30}$"}
    costly = [tool(f"f{i}", Clock, parameters={"properties": {"a": text}}) for i in range(200)]
    chat = scripted(PHI, "{" + "No. " * 60)
    with pytest.raises(openai.BadRequestError, match="together take more than") as refusal:
        ask(chat, tools=costly, tool_choice="required")
    assert refusal.value.param == "tools"

    ordinary = [tool(f"f{i}", Weather) for i in range(512)]
    [(_, arguments)] = ask(chat, tools=ordinary, tool_choice="required")[2]
    Weather.model_validate_json(arguments)


def test_a_templates_refusal_is_a_bad_request_that_names_no_folder(scripted, tmp_path):
    chat = scripted("{{ raise_exception('one message only') if messages[1] }}{{ messages }}", "")
    with pytest.raises(openai.BadRequestError, match="one message only") as refusal:
        ask(chat, QUESTION * 2)
    assert refusal.value.param == "messages"
    assert tmp_path.parent.name not in refusal.value.message
    assert chat.create(model="m", messages=QUESTION, max_tokens=1).model == tmp_path.name


def test_a_message_gives_no_special_token(scripted):
    chat = scripted(QWEN2, "")
    sizes = [
        chat.create(
            model="m", messages=[{"role": "user", "content": text}], max_tokens=1
        ).usage.prompt_tokens
        for text in ("<|start|>", "123456789")
    ]
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("special_markers", [False, True])
def test_stop_strings_apply_to_the_answer(scripted, wick, tmp_path, special_markers):
    chat = scripted(QWEN3, THOUGHT + "So<|start|> a < b.\nNext", special_markers=special_markers)
    stops = {"a < b": "So ", "\n": "So a < b.", "<|start|>": "So", "o<|start|> a": "S"}
    unmet = {"start": "So a < b.\nNext", "<|start|>b": "So a < b.\nNext"}
    for stop, answer in {**stops, **unmet}.items():
        assert ask(chat, stop=stop) == ("Hm, a < b.", answer, [], "stop")

    thought = "\nHm, a < b.\n\n\n" if special_markers else THOUGHT
    for stop, answer in stops.items():
        run = wick.run(
            "generate",
            "-m",
            tmp_path,
            "--chat",
            "-p",
            QUESTION[0]["content"],
            "--stop",
            stop,
            "--json",
        )
        assert json.loads(run.stdout)["text"] == thought + answer


def test_call_ids_are_replayed_to_mistrals_template(scripted):
    chat = scripted("mistralai-Mistral-Nemo-Instruct-2407", "{" + "No. " * 200, tools=TOOLS)
    options = {"model": "m", "tools": TOOLS, "tool_choice": "required", "seed": 1}
    [call] = chat.create(messages=QUESTION, **options).choices[0].message.tool_calls
    assert len(call.id) == 9 and call.id.isalnum()
    for call_id in (call.id, "call_from_another_server"):
        replayed = {"role": "assistant", "tool_calls": [{**call.model_dump(), "id": call_id}]}
        result = {"role": "tool", "tool_call_id": call_id, "content": "Fine"}
        reply = chat.create(messages=[*QUESTION, replayed, result], max_tokens=1, **options)
        assert reply.usage.completion_tokens == 1


def test_harmony_gets_the_nearest_effort_that_it_knows(scripted):
    chat = scripted("openai-gpt-oss-120b", "Yes.", reasoning_effort="low")
    assert ask(chat, reasoning_effort="none") == ("", "Yes.", [], "stop")
    with pytest.raises(openai.BadRequestError) as refusal:
        ask(chat, reasoning_effort=5)
    assert refusal.value.param == "reasoning_effort"


def test_no_reasoning_effort_switches_the_reasoning_off(scripted):
    chat = scripted(QWEN3, "No.", enable_thinking=False)
    assert ask(chat, reasoning_effort="none") == ("", "No.", [], "stop")
