"""The masks let valid values through unchanged, however they are ordinarily spelt."""

import decimal
import functools
import json
import random
import re

import openai
import pytest
import schema_samples as samples
from pydantic import AnyUrl, BaseModel, Field, create_model
from scripted_models import write_scripted_model
from serving import serve
from test_structured_output import Masks

DRAWS = 12
STRING_OR_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*"|(-?\d+[.e][\de.+-]+)')


def positional(number):
    return f"{decimal.Decimal(repr(number)).normalize():f}"


def scientific(number):
    return f"{decimal.Decimal(repr(number)).normalize():e}"


def as_javascript(number):
    return positional(number) if number == 0 or 1e-6 <= abs(number) < 1e21 else scientific(number)


def as_serde(number):
    if number != 0 and not 1e-5 <= abs(number) < 1e16:
        return scientific(number).replace("+", "")
    return positional(number) + ".0" * number.is_integer()


def as_java(number):
    return scientific(number).replace("+", "").upper()


def with_floats(text, spell):
    return STRING_OR_NUMBER.sub(lambda m: spell(float(m[1])) if m[1] else m[0], text)


def spellings(value):
    compact = json.dumps(value, separators=",:", ensure_ascii=False)
    texts = [
        json.dumps(value),
        json.dumps(value, indent=2, ensure_ascii=False),
        json.dumps(value, indent=8, separators=(", ", " : ")).replace("\n", "\r\n"),
        json.dumps(value, indent="\t"),
        compact,
        # As Go and PHP escape.
        compact.replace("<", r"\u003c").replace("&", r"\u0026").replace("/", r"\/"),
        *(with_floats(compact, spell) for spell in (as_javascript, as_serde, as_java)),
    ]
    return [*dict.fromkeys(texts)]


def check_unchanged(wick, cases):
    """Each case is a schema and values. Every value is tried in three spellings, by turns."""
    rng = random.Random(8)
    spelt = []
    for schema, values in cases:
        choices = [*map(spellings, values)]
        spelt.append((schema, [text for texts in choices for text in rng.sample(texts, 3)]))
    allowed = Masks(wick, is_strict=False).allowed(spelt)
    bent = [
        (schema, [text for text in texts if text not in found][:2])
        for (schema, texts), found in zip(spelt, allowed, strict=True)
        if found != texts
    ]
    assert bent == []


def test_values_of_pydantic_types(wick):
    rng, cases = random.Random(8), []
    for kind, draw in samples.PYDANTIC:
        model = create_model("Reply", value=kind, done=(bool, True))
        values = [json.loads(model(value=draw(rng)).model_dump_json()) for _ in range(DRAWS)]
        cases.append((model.model_json_schema(), values))
    check_unchanged(wick, cases)


@pytest.mark.parametrize(
    ("name", "dialect"),
    [
        ("ZOD_3", "http://json-schema.org/draft-07/schema#"),
        ("ZOD_4", "https://json-schema.org/draft/2020-12/schema"),
        ("SCHEMARS", "https://json-schema.org/draft/2020-12/schema"),
    ],
)
def test_values_of_zod_and_schemars_types(wick, name, dialect):
    rng, cases = random.Random(8), []
    for schema, draw in getattr(samples, name):
        reply = {"$schema": dialect, **samples.struct_of(value=schema, done={"type": "boolean"})}
        cases.append((reply, [{"value": draw(rng), "done": True} for _ in range(DRAWS)]))
    check_unchanged(wick, cases)


def test_required_properties_keep_their_order_and_optional_ones_are_not_lost(wick):
    schema = {"properties": dict.fromkeys(["note", "why", "answer"], {}), "type": "object"}
    orders = ["why answer", "why note answer", "why answer note", "answer why", "note answer why"]
    texts = [json.dumps(dict.fromkeys(order.split(), 1)) for order in orders]
    allowed = Masks(wick).allowed([(schema | {"required": ["answer", "why"]}, texts)])
    assert list(allowed) == [texts[:3]]


class Finding(BaseModel):
    p: float = Field(ge=0, le=1)
    source: AnyUrl
    tags: set[str]


@pytest.mark.parametrize("is_call", [False, True])
def test_a_server_relaxes_only_what_it_cannot_hold(test_data, tmp_path, is_call):
    """The model would give its last property the wrong name."""
    start = '{"p": 1.2e-8, "source": "s3://bucket/x"'
    opening = '<tool_call>\n{"name": "f", "arguments": ' * is_call
    template = (test_data / "chat-templates/Qwen-Qwen2.5-7B-Instruct.jinja").read_text()
    messages = [{"role": "user", "content": "Go on."}]
    schema = Finding.model_json_schema()
    schema["properties"]["tags"]["maxItems"] = 0

    def fields(strict):
        if not is_call:
            described = {"name": "f", "schema": schema, "strict": strict}
            return {"response_format": {"type": "json_schema", "json_schema": described}}
        function = {"name": "f", "parameters": schema, "strict": strict}
        return {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}

    reply = opening + start + ', "zzzz": []}' + "}\n</tool_call>" * is_call
    write_scripted_model(tmp_path, template, reply, messages, tools=fields(False).get("tools"))
    with (
        serve(tmp_path) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as client,
    ):
        ask = functools.partial(
            client.chat.completions.create, model="m", messages=messages, seed=1
        )
        message = ask(**fields(False)).choices[0].message
        text = message.tool_calls[0].function.arguments if is_call else message.content
        assert json.loads(text) == json.loads(start + "}") | {"tags": []}
        with pytest.raises(openai.BadRequestError, match=r"uniqueItems.* at #/properties/tags"):
            ask(**fields(True))
