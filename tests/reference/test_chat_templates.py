"""Rendered chats against transformers', through `wick tokenize --messages`."""

import copy
import json
import random
import unicodedata
from pathlib import Path

import jinja2
import pytest
from chats import (
    ASK,
    BOS,
    CALLS,
    CONVERSATIONS,
    INSTRUCTIONS,
    ONE_CALL,
    REPLY,
    RESULTS,
    SETTINGS,
    SYSTEM,
    WEATHER,
    Model,
    call,
    data_files,
    field,
    result,
    say,
    tool,
    with_one_system_message,
    with_single_calls,
    with_tools_as_text,
    without_system_messages,
)
from transformers.utils.chat_template_utils import render_jinja_template

CASES = json.loads((Path(__file__).parents[1] / "chat/jinja_cases.json").read_text("utf-8"))
# wick's Unicode tables and Python's differ in version, and agree on these old characters.
CHARACTERS = [
    chr(code)
    for code in range(0x10000)
    if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs", "Co")
]
FRAGMENTS = [
    *" \n\t\r'\"\\<>&{}%😀\u3000\x85\x1f\x00",
    *["{{ x }}", "{% if %}", "<think>", "</think>", "<tool_response>", "</tool_response>", "word"],
]


def random_text(rng):
    pieces = range(rng.randrange(12))
    return "".join(rng.choice(rng.choice([FRAGMENTS, CHARACTERS])) for _ in pieces)


def random_request(seed):
    rng = random.Random(seed)
    messages = [say("system", random_text(rng))] * rng.randrange(2)
    for _ in range(rng.randrange(4)):
        messages.append(say("user", random_text(rng)))
        if rng.randrange(2):
            numbers = [rng.randrange(-(2**63), 2**63), rng.random() * 10 ** rng.randrange(-20, 20)]
            calls = [call(1, "f", text=random_text(rng), more={random_text(rng): numbers})]
            messages += [say("assistant", "", tool_calls=calls), result(1, "f", random_text(rng))]
        messages.append(say("assistant", random_text(rng), reasoning_content=random_text(rng)))
    tools = [tool("f", random_text(rng), text=field("string", random_text(rng)))]
    return {"messages": [*messages, say("user", random_text(rng))], "tools": tools}


def accepted_form(model, request):
    """The request, unless transformers refuses it or loses a message; then the first that works."""
    messages = request["messages"]
    has_results = any(m["role"] == "tool" for m in messages)
    if has_results and model.expected({"messages": ONE_CALL, "tools": [WEATHER]}) is None:
        return accepted_form(model, {**request, "messages": with_tools_as_text(messages)})
    if messages == [ASK, ASK] and model.expected(request) is None:
        return {**request, "messages": [say("user", "Hi\n\nHi")]}
    if any(m.get("tool_calls") == CALLS for m in messages):
        prompt = model.expected(request)
        if prompt is None or ("São Paulo" in prompt and "<b>" not in prompt):
            return accepted_form(model, {**request, "messages": with_single_calls(messages)})
    forms = [messages]
    if any(m["role"] in INSTRUCTIONS for m in messages):
        if model.expected({**request, "messages": [SYSTEM, ASK]}):
            forms.append(with_one_system_message(messages))
        forms.append(without_system_messages(messages))
    forms = [{**request, "messages": form} for form in forms]
    for form in forms:
        if model.expected(form) is None:
            if form is not forms[0]:
                return form
        elif not (lost := model.lost_role(form)):
            return form
        elif lost == "tool":
            return accepted_form(model, {**request, "messages": with_tools_as_text(messages)})
    return request


@pytest.mark.parametrize("file", data_files())
def test_prompts_equal_transformers(wick, tmp_path, file):
    model = Model(wick, tmp_path, file)
    requests = [{"messages": chat, **more} for chat in CONVERSATIONS for more in SETTINGS]
    requests += map(random_request, range(30))
    has_template = model.reference.chat_template is not None
    requests = requests if has_template else requests[:1]
    rendered = sum(model.check(request, accepted_form(model, request)) for request in requests)
    assert rendered >= 20 or not has_template


@pytest.mark.parametrize("file", data_files())
def test_replayed_messages_are_accepted(wick, tmp_path, file):
    """Null content, text parts and arguments in a string, as OpenAI's clients send them."""
    model = Model(wick, tmp_path, file)
    replayed = copy.deepcopy(ONE_CALL)
    replayed[0]["content"] = [{"type": "text", "text": ASK["content"]}]
    function = replayed[1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"])
    for count in (1, 2, 3):
        plain = {"messages": ONE_CALL[:count], "tools": [WEATHER]}
        model.check({**plain, "messages": replayed[:count]}, accepted_form(model, plain))

    replayed[1]["content"] = None
    with_null = {**plain, "messages": [ASK, {**ONE_CALL[1], "content": None}, RESULTS[0]]}
    equivalent = plain if model.expected(with_null) is None else with_null
    model.check({**plain, "messages": replayed}, accepted_form(model, equivalent))


@pytest.mark.parametrize("file", data_files())
def test_text_parts_get_a_newline_unless_the_template_joins_them(wick, tmp_path, file):
    model = Model(wick, tmp_path, file)
    texts = ["Quantity: 12", "34 Main Street"]
    parts = [{"type": "text", "text": text, "unprinted": 0} for text in texts]
    chats = [([ASK], 0), ([SYSTEM, ASK], 0), ([ASK, REPLY, ASK], 1), (ONE_CALL, 2)]
    for messages, index in chats:
        sent, joined = ({"messages": copy.deepcopy(messages), "tools": [WEATHER]} for _ in range(2))
        sent["messages"][index]["content"] = parts
        joined["messages"][index]["content"] = "\n".join(texts)
        own = model.expected(sent) or ""
        joins = all(text in own for text in texts) and "unprinted" not in own
        model.check(sent, sent if joins else accepted_form(model, joined))


@pytest.mark.parametrize("file", data_files())
def test_a_last_message_is_continued(wick, tmp_path, file):
    """Some templates trim the space."""
    request = {"messages": [say("user", "Go on."), say("assistant", "So it ")]}
    flags = {"continue_final_message": True, "add_generation_prompt": False}
    Model(wick, tmp_path, file).check(request | flags)


def test_the_start_token_is_not_doubled(wick, tmp_path):
    model = Model(wick, tmp_path, source="{{ bos_token }}{{ messages[0].content }}")
    ids = model.tokenize({"messages": [ASK]})["ids"]
    assert ids == model.reference.apply_chat_template([ASK], return_dict=False)
    assert ids.count(BOS) == 1


@pytest.mark.parametrize(
    "expression",
    [
        *(f"text.{name}()" for name in ("upper", "lower", "title", "split", "splitlines")),
        *("[text]", "text | title", "text | tojson", "text | tojson(true)", "text[::-3]"),
    ],
)
def test_strings_behave_as_pythons(wick, tmp_path, expression):
    source = "{% set text = messages[0].content %}{{ " + expression + " }}"
    model = Model(wick, tmp_path, source=source)
    request = {"messages": [say("user", " ".join(CHARACTERS))]}
    pairs = zip(
        model.tokenize(request)["prompt"].split(" "),
        model.expected(request).split(" "),
        strict=True,
    )
    assert [(ours, theirs) for ours, theirs in pairs if ours != theirs] == []


def test_the_date_is_todays(wick, tmp_path):
    source = "{{ strftime_now('%d %b %Y, %A %B %-d %y-%m-%e %j') }}"
    assert Model(wick, tmp_path, source=source).check({"messages": [ASK]})


def render_case(source):
    return render_jinja_template([[ASK]], chat_template=source, **CASES["variables"])[0][0]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_the_cpp_tests_expect_what_jinja_gives():
    for group in CASES["renders"].values():
        for source, expected in group:
            assert render_case(source) == expected, source
    errors = (jinja2.TemplateError, ArithmeticError, SyntaxError, TypeError, ValueError)
    for source, _ in CASES["fails"]:
        with pytest.raises(errors):
            print(source, render_case(source))
