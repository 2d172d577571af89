"""Conversations, and folders that render them with wick and with transformers."""

import itertools
import json
import os
import shutil
from pathlib import Path

import jinja2
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

BOS = 256
INSTRUCTIONS = ("system", "developer")


def data_files():
    root = os.environ.get("WICK_TEST_DATA")
    if not root:
        return [pytest.param(None, marks=pytest.mark.skip(reason="WICK_TEST_DATA is not set"))]
    patterns = ["*-templates/*.jinja", "tokenizer-configs/*", "tokenizers/*/tokenizer_config.json"]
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
    [ASK, REPLY, SYSTEM, ASK],
    [SYSTEM, *ONE_CALL],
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


def with_one_system_message(messages):
    def add(text):
        paragraphs = filter(None, [turns[-1]["content"], text])
        turns[-1] = {**turns[-1], "content": "\n\n".join(paragraphs)}

    turns, follows_rule = [], False
    for message in messages:
        role, text = message["role"], message.get("content")
        last = turns[-1]["role"] if turns else None
        if role in INSTRUCTIONS:
            if last in (None, "assistant"):
                turns.append(say("user" if last else "system", ""))
            is_late = turns[-1]["role"] != "system"
            add(f"<system>\n{text}\n</system>" if is_late and text else text)
        elif follows_rule and role == last == "user":
            add(text)
        else:
            turns.append(message)
        follows_rule = role in INSTRUCTIONS
    return turns


def without_system_messages(messages):
    system, *turns = with_one_system_message(messages)
    if system["role"] != "system":
        return [system, *turns]
    first = "\n\n".join(filter(None, [m["content"] for m in [system, *turns[:1]]]))
    return [say("user", first), *turns[1:]]


def with_tools_as_text(messages):
    def text(value):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    turns = []
    for are_results, run in itertools.groupby(messages, lambda m: m["role"] == "tool"):
        if are_results:
            tagged = (f"<tool_response>\n{text(m['content'])}\n</tool_response>" for m in run)
            turns.append(say("user", "\n\n".join(tagged)))
            continue
        for message in map(dict, run):
            if functions := [call["function"] for call in message.pop("tool_calls", [])]:
                calls = [text({"name": f["name"], "parameters": f["arguments"]}) for f in functions]
                message["content"] = "\n\n".join(filter(None, [message["content"], *calls]))
            turns.append(message)
    return turns


def with_single_calls(messages):
    results = {m["tool_call_id"]: m for m in messages if m["role"] == "tool"}
    turns = []
    for message in messages:
        if message["role"] != "tool" and "tool_calls" not in message:
            turns.append(message)
        for index, each in enumerate(message.get("tool_calls", [])):
            turn = say("assistant", "") if index else message
            turns += [{**turn, "tool_calls": [each]}, results[each["id"]]]
    return turns


class Model:
    """A folder with a byte tokenizer that adds a start token, and a template or a config."""

    def __init__(self, wick, folder, file=None, source="", added=(), normalizer=None):
        self.wick, self.folder = wick, folder
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.add_special_tokens(["<s>", "</s>"])
        tokenizer.add_tokens(list(added))
        if normalizer:
            tokenizer.normalizer = normalizer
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
                continue_final_message=request.get("continue_final_message", False),
                tokenize=False,
                **request.get("chat_template_kwargs", {}),
            )
        except (jinja2.TemplateError, TypeError, ValueError):
            return None

    def lost_role(self, request):
        """That of the first message, not the assistant's, whose text has no effect."""
        messages, prompt = request["messages"], self.expected(request)
        for index, message in enumerate(messages):
            if message["role"] == "assistant" or not str(message["content"]).strip():
                continue
            changed = [*messages[:index], {**message, "content": "Other"}, *messages[index + 1 :]]
            if self.expected({**request, "messages": changed}) == prompt:
                return message["role"]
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
