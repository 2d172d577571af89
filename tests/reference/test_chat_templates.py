"""Rendered chats against transformers', through `wick tokenize --messages`."""

import copy
import json
import os
import random
import shutil
import unicodedata
from pathlib import Path

import jinja2
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

CASES = json.loads((Path(__file__).parents[1] / "chat/jinja_cases.json").read_text("utf-8"))
BOS = 256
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


def data_files():
    root = os.environ.get("WICK_TEST_DATA")
    if not root:
        return [pytest.param(None, marks=pytest.mark.skip(reason="WICK_TEST_DATA is not set"))]
    patterns = ["chat-templates/*", "tokenizer-configs/*", "tokenizers/*/tokenizer_config.json"]
    paths = [path for pattern in patterns for path in sorted(Path(root).glob(pattern))]
    return [pytest.param(path, id=str(path.relative_to(root))) for path in paths]


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(number, name, **arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return say("tool", content, name=name, tool_call_id=f"call0000{number}")


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def field(kind, description="Some field", **more):
    return {"type": kind, "description": description, **more}


WEATHER = tool(
    "weather",
    "Météo <now> & 'later'",
    where=field("string", 'A city, like "Zürich"'),
    unit=field("string", enum=["°C", "°F"], default="°C"),
)
SEARCH = tool(
    "search",
    "Finds things.\nSlowly.",
    terms=field("array", items={"type": "string"}),
    limit=field("integer", minimum=1, nullable=True),
    near=field("object", properties={"lat": field("number"), "Exact": field("boolean")}),
    pages=field("array", items=field("object", properties={"n": field("integer")}, required=["n"])),
    since={"description": "A day", "oneOf": [field("string"), field("number", default=1e-7)]},
)
SYSTEM, ASK, REPLY = say("system", "Be brief."), say("user", "Hi"), say("assistant", "Hello")
CALLS = [
    call(1, "weather", where="São Paulo", unit="°C"),
    call(2, "search", terms=["a", "<b>"], near={"lat": 1.0, "Exact": True}, since=None, limit=3),
]
RESULTS = [result(1, "weather", '{"temp": 21.5}'), result(2, "search", "nothing")]
ONE_CALL = [ASK, say("assistant", "", tool_calls=CALLS[:1]), RESULTS[0]]

CONVERSATIONS = [
    [ASK],
    [SYSTEM, ASK],
    [SYSTEM],
    [ASK, REPLY],
    [ASK, ASK],
    [ASK, SYSTEM, ASK],
    [say("developer", "Obey."), ASK],
    [say("system", ""), say("user", "")],
    [SYSTEM, ASK, REPLY, say("user", "\u3000 Ça va? 你好 😀\n"), say("assistant", " Да. "), ASK],
    [ASK, say("assistant", "<think>\nhm\n</think>\n\nYes"), ASK],
    [ASK, say("assistant", "<think>\nhm\n</think>\n\nYes")],
    [ASK, say("assistant", "Yes", reasoning_content="\nhm\n")],
    [ASK, say("assistant", "Yes", thinking="hm"), ASK],
    ONE_CALL[:2],
    ONE_CALL,
    [SYSTEM, *ONE_CALL, REPLY, ASK],
    [ASK, say("assistant", "Let me see.", tool_calls=CALLS), *RESULTS],
    [ASK, say("assistant", "", reasoning="hm", tool_calls=CALLS[1:]), RESULTS[1], REPLY],
    [ASK, say("assistant", "", tool_calls=[call(1, "weather")]), result(1, "weather", {"a": [1]})],
]
SETTINGS = [
    {},
    {"add_generation_prompt": False, "tools": [WEATHER]},
    {"tools": [WEATHER, SEARCH]},
    {"tools": [], "chat_template_kwargs": {"enable_thinking": False}},
    {
        "tools": [SEARCH],
        "chat_template_kwargs": {
            "enable_thinking": True,
            "reasoning_effort": "high",
            "tools_in_user_message": False,
            "builtin_tools": ["browser", "python", "code_interpreter"],
        },
    },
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


class Model:
    """A folder with a byte tokenizer that adds a start token, and a template or a config."""

    def __init__(self, wick, folder, file=None, source=""):
        self.wick, self.folder = wick, folder
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.add_special_tokens(["<s>", "</s>"])
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", special_tokens=[("<s>", BOS)]
        )
        tokenizer.save(str(folder / "tokenizer.json"))
        if file and file.suffix == ".json":
            shutil.copyfile(file, folder / "tokenizer_config.json")
        else:
            config = {"bos_token": "<s>", "eos_token": "</s>"}
            (folder / "tokenizer_config.json").write_text(json.dumps(config))
            (folder / "chat_template.jinja").write_bytes(
                file.read_bytes() if file else source.encode()
            )
        self.reference = PreTrainedTokenizerFast.from_pretrained(folder)

    def expected(self, request):
        """transformers' prompt, or None where it raises."""
        try:
            return self.reference.apply_chat_template(
                request["messages"],
                tools=request.get("tools"),
                add_generation_prompt=request.get("add_generation_prompt", True),
                tokenize=False,
                **request.get("chat_template_kwargs", {}),
            )
        except (jinja2.TemplateError, TypeError, ValueError):
            return None

    def tokenize(self, request):
        """wick's result, or None where it fails."""
        command = ["tokenize", "-m", self.folder, "--messages", "-", "--json"]
        run = self.wick.run(*command, stdin=json.dumps(request))
        assert run.returncode in (0, 1), run.stderr
        assert "is not supported" not in run.stderr
        return json.loads(run.stdout) if run.returncode == 0 else None

    def check(self, request, equivalent=None):
        """Returns whether there is a prompt."""
        before = self.expected(equivalent or request)
        actual = (self.tokenize(request) or {}).get("prompt")
        if actual != before:  # Some templates print the date, which may just have changed.
            assert actual == self.expected(equivalent or request), request
        return actual is not None


@pytest.mark.parametrize("file", data_files())
def test_prompts_equal_transformers(wick, tmp_path, file):
    model = Model(wick, tmp_path, file)
    requests = [{"messages": chat, **more} for chat in CONVERSATIONS for more in SETTINGS]
    requests += map(random_request, range(30))
    has_template = model.reference.chat_template is not None
    rendered = sum(map(model.check, requests if has_template else requests[:1]))
    assert rendered >= 20 or not has_template


@pytest.mark.parametrize("file", data_files())
def test_replayed_messages_are_accepted(wick, tmp_path, file):
    """Null content, text parts and arguments in a string, as OpenAI's clients send them."""
    model = Model(wick, tmp_path, file)
    replayed = copy.deepcopy(ONE_CALL)
    replayed[0]["content"] = [{"type": "text", "text": letter} for letter in ASK["content"]]
    function = replayed[1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"])
    for count in (1, 2, 3):
        plain = {"messages": ONE_CALL[:count], "tools": [WEATHER]}
        model.check({**plain, "messages": replayed[:count]}, plain)

    replayed[1]["content"] = None
    with_null = {**plain, "messages": [ASK, {**ONE_CALL[1], "content": None}, RESULTS[0]]}
    equivalent = plain if model.expected(with_null) is None else with_null
    model.check({**plain, "messages": replayed}, equivalent)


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
