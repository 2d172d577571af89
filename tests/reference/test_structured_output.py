"""Replies that follow the token masks, against `jsonschema`, Pydantic and `re`."""

import datetime
import decimal
import email.headerregistry
import enum
import functools
import ipaddress
import json
import random
import re
import subprocess
import uuid
from fractions import Fraction
from typing import Annotated, Any, Literal

import pytest
from jsonschema import Draft202012Validator, ValidationError, validators
from openai import pydantic_function_tool
from pydantic import UUID4, AnyUrl, BaseModel, ConfigDict, Field, TypeAdapter
from test_tokenizer import llama3_json
from tokenizers import Tokenizer


class Masks:
    """Runs schemas over a tokenizer's vocabulary, or else over bytes."""

    def __init__(self, wick, path=None, is_strict=True):
        self.is_strict = is_strict
        self.command = [wick.binary.with_name("grammar_driver"), *([path] if path else [])]
        self.tokenizer = path and Tokenizer.from_file(str(path))

    def ask(self, requests):
        lines = "".join(
            json.dumps(r | {"strict": self.is_strict}) + "\n" for r in requests
        ).encode()
        output = subprocess.run(self.command, input=lines, stdout=subprocess.PIPE, check=True)
        return [json.loads(line) for line in output.stdout.splitlines()]

    def encode(self, text):
        if self.tokenizer:
            return self.tokenizer.encode(text, add_special_tokens=False).ids
        return list(text.encode())

    def decode(self, ids):
        return self.tokenizer.decode(ids, False) if self.tokenizer else bytes(ids).decode()

    def walks(self, schemas, count):
        """For each schema, random replies or the message that refuses it."""
        answers = self.ask({"schema": schema, "walks": count} for schema in schemas)
        return [a["error"] if "error" in a else [*map(self.decode, a)] for a in answers]

    def allowed(self, cases):
        """For each schema and its texts, the texts that the masks allow."""
        answers = self.ask({"schema": s, "replies": [*map(self.encode, t)]} for s, t in cases)
        return [
            [] if "error" in a else [text for text, ok in zip(texts, a, strict=True) if ok]
            for (_, texts), a in zip(cases, answers, strict=True)
        ]


@pytest.fixture(scope="module")
def bytewise(wick):
    return Masks(wick)


@pytest.fixture(scope="module", params=["llama3", "phi-3-mini", "minimind"])
def real(request, wick, test_data, tmp_path_factory):
    path = test_data / "tokenizers" / request.param / "tokenizer.json"
    if request.param == "llama3":
        definition = json.dumps(llama3_json(path.parent))
        path = tmp_path_factory.mktemp("llama3") / "tokenizer.json"
        path.write_text(definition)
    return Masks(wick, path)


class Spelt(float):
    """Keeps all the digits that it was written with."""

    def __init__(self, text):
        self.text = text

    def __str__(self):
        return self.text


def is_multiple(validator, step, value, schema):
    """In decimals, where 0.07 is a multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("not a multiple")


Validator = validators.extend(Draft202012Validator, {"multipleOf": is_multiple})


def validator(schema):
    return Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER)


def check_replies(schema, replies):
    assert isinstance(replies, list), replies
    is_valid = validator(schema).is_valid
    for reply in replies:
        value = json.loads(reply, parse_float=Spelt)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # No lone surrogates.
        assert is_valid(value), (schema, reply)


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = 'grün "😀"'


class Person(BaseModel):
    name: str = Field(min_length=1, max_length=12, description="Their name")
    age: int = Field(ge=0, le=150)
    share: float = Field(gt=0, lt=1)
    colour: Colour = Field(Colour.RED, description="A reference with siblings")
    nickname: str | None = None
    tags: list[str] = Field(min_length=1, max_length=3)
    level: Literal[1, 2, 10, "top", None]
    is_active: bool


class Tree(BaseModel):
    value: float
    children: list["Tree"]
    parent: "Tree | None" = None


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(multiple_of=3, gt=-10)


class Dog(BaseModel):
    kind: Literal["dog"]
    friend: Annotated["Cat | Dog", Field(discriminator="kind")] | None


class Shelter(BaseModel):
    model_config = ConfigDict(extra="allow")
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    counts: dict[str, int]
    colours: dict[Colour, bool]
    place: tuple[float, str]
    anything: Any


DECIMAL = r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"


class Event(BaseModel):
    day: datetime.date
    hour: datetime.time
    start: datetime.datetime
    length: datetime.timedelta
    key: uuid.UUID
    key4: UUID4
    hosts: tuple[ipaddress.IPv4Address, ipaddress.IPv6Address]
    price: decimal.Decimal = Field(json_schema_extra={"pattern": DECIMAL})
    code: str = Field(pattern=r"^[A-Z]{2}-\d{3,5}$")


DOCUMENTS = {
    Person: {
        "name": "Zoë 中😀\n\\",
        "age": 150,
        "share": 0.25,
        "colour": Colour.GREEN,
        "tags": ["", '"}]'],
        "level": 10,
        "is_active": False,
    },
    Tree: {"value": -1.5e-07, "children": [{"value": 0, "children": [], "parent": None}]},
    Shelter: {
        "pets": [{"kind": "dog", "friend": {"kind": "cat", "lives": -9}}],
        "counts": {"a": 1, "깰": -20},
        "colours": {"red": True},
        "place": [1.0, "x"],
        "anything": [{"a": [None]}, 1e20],
        "pet": "extra",
    },
    Event: {
        "day": "2000-02-29",
        "hour": "23:59:59.5+01:00",
        "start": "2024-12-31T00:00:00Z",
        "length": "P1DT2H30M",
        "key": "123E4567-e89b-12d3-a456-426614174000",
        "key4": "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d",
        "hosts": ["192.0.2.255", "2001:db8::1"],
        "price": "-12.50",
        "code": "AB-1234",
    },
}


def test_random_replies_are_valid(real):
    cases = [(model, model.model_json_schema()) for model in DOCUMENTS]
    cases += [(m, pydantic_function_tool(m)["function"]["parameters"]) for m in (Person, Tree)]
    cases.append((dict, {"type": "object"}))
    walks = real.walks([schema for _, schema in cases], 25)
    for (model, schema), replies in zip(cases, walks, strict=True):
        check_replies(schema, replies)
        for reply in replies:
            TypeAdapter(model).validate_json(reply, strict=True)
        assert len(set(replies)) > 10


def test_valid_documents_are_allowed(real):
    styles = [{}, {"indent": 4}, {"indent": "\t"}, {"separators": ",:"}, {"ensure_ascii": False}]
    cases = []
    for model, document in DOCUMENTS.items():
        texts = [json.dumps(document, **style) for style in styles]
        model.model_validate_json(texts[0], strict=True)
        cases += [(model.model_json_schema(), texts), ({"type": "object"}, texts)]
    assert real.allowed(cases) == [texts for _, texts in cases]


def check_hostname(text):
    assert len(text) <= 253
    for label in text.split("."):
        assert 0 < len(label) <= 63 and label == label.strip("-"), text
        assert label.isascii() and label.replace("-", "").isalnum(), text


def check_email(text):
    assert len(text) <= 254
    name, domain = text.rsplit("@", 1)
    # Python's parser would take a name that starts so for one of RFC 2047's encoded words.
    email.headerregistry.Address(addr_spec=f"{name.replace('=?', '') or 'a'}@{domain}")
    if domain.startswith("["):
        ipaddress.ip_address(domain.strip("[]").removeprefix("IPv6:"))
    else:
        check_hostname(domain)


def check_uri(text):
    assert re.fullmatch(r"([\w.~:/?#@!$&'()*+,;=\[\]-]|%[\da-fA-F]{2})+", text, re.ASCII), text
    # RFC 3986 allows an empty host beside a user or a port, and WHATWG's URLs do not.
    AnyUrl(re.sub(r"^([^:]*://([^/?#]*@)?)(?=:\d*([/?#]|$)|[/?#]|$)", r"\1host", text))


FORMATS = {
    "date": datetime.date.fromisoformat,
    "time": lambda text: datetime.time.fromisoformat(text.replace(":60", ":59")),
    "date-time": lambda text: datetime.datetime.fromisoformat(text.replace(":60", ":59")),
    "duration": TypeAdapter(datetime.timedelta).validate_python,
    "uuid": uuid.UUID,
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "uri": check_uri,
    "hostname": check_hostname,
    "email": check_email,
}


@pytest.mark.parametrize("name", FORMATS)
def test_format(bytewise, name):
    schema = {"type": "string", "format": name}
    [replies] = bytewise.walks([schema], 300)
    check_replies(schema, replies)
    for reply in replies:
        FORMATS[name](json.loads(reply))


def test_web_addresses_are_valid(bytewise):
    schema = {"type": "string", "format": "uri", "pattern": "^https?:"}
    [replies] = bytewise.walks([schema], 100)
    for reply in replies:
        assert AnyUrl(json.loads(reply)).host


def test_dates_follow_the_calendar(bytewise):
    days = [(year, 2, 29) for year in (0, 4, 100, 400, 1900, 1996, 2000, 2023, 2024)]
    days += [(2023, month, day) for month in range(14) for day in (0, 1, 28, 29, 30, 31, 32)]
    schema = {"format": "date"}
    texts = ['"{:04}-{:02}-{:02}"'.format(*day) for day in days]
    valid = [text for text in texts if validator(schema).is_valid(json.loads(text))]
    assert bytewise.allowed([(schema, texts)]) == [valid]


def test_number_bounds_are_exact(bytewise):
    rng = random.Random(8)
    sizes = [0, 1, 7, 10, 99, 100, 1234, 0.1, 0.25, 0.3, 9.99, 1e-5, 2**53 + 1, 2**63 - 1]
    sizes += [1.2e-8, 10**20, 2**100]
    numbers = sorted({sign * size for size in sizes for sign in (1, -1)})
    nearby = {n + step for n in numbers if isinstance(n, int) for step in (-1, 1)}
    texts = [f"{decimal.Decimal(str(number)):f}" for number in sorted({*numbers, *nearby})]
    texts += [repr(float(number)) for number in numbers if not float(number).is_integer()]
    schemas = []
    for _ in range(300):
        schema = {"type": rng.choice(["integer", "number"])}
        for keywords, bound in zip(
            (["minimum", "exclusiveMinimum"], ["maximum", "exclusiveMaximum"]),
            sorted(rng.choices(numbers, k=2)),
            strict=True,
        ):
            if rng.random() < 0.8:
                schema[rng.choice(keywords)] = bound
        step = rng.choice([7, 0.01, 0.25, 0.3, 20, 1e-8])
        schemas.append(schema | ({"multipleOf": step} if rng.random() < 0.4 else {}))
    allowed = bytewise.allowed([(schema, texts) for schema in schemas])
    for schema, found, replies in zip(schemas, allowed, bytewise.walks(schemas, 20), strict=True):
        is_valid = validator(schema).is_valid
        assert found == [text for text in texts if is_valid(json.loads(text))], schema
        if "no value satisfies" not in replies:
            check_replies(schema, replies)


def random_pattern(rng, depth=1):
    def piece():
        atoms = ["a", "b", "1", ".", r"\d", r"\w", r"\S", r"\.", "[ab]", "[^a]", "[ -1b-]", "é"]
        is_group = depth and rng.random() < 0.3
        if rng.random() < 0.15:
            ahead = f"(?{rng.choice('=!')}{random_pattern(rng, depth - 1)})" if depth else r"\b"
            return rng.choice([ahead, ahead, r"\b", "(?<=a)", r"(?<![b\d]a)", "(?i:A)"])
        atom = f"(?:{random_pattern(rng, depth - 1)})" if is_group else rng.choice(atoms)
        return atom + rng.choice(["", "", "", "*", "+", "?", "{2}", "{0,2}", "{1,}?"])

    def branch():
        pieces = "".join(piece() for _ in range(rng.randint(1, 3)))
        return "^" * (rng.random() < 0.2) + pieces + "$" * (rng.random() < 0.2)

    return "|".join(branch() for _ in range(rng.randint(1, 2)))


def test_patterns_match_as_in_python(bytewise):
    rng, schemas = random.Random(8), []
    for _ in range(150):
        frame = rng.choice(["{}", "^({})$", "^(?={})(?!b)(.*1)", "^(?=.{{1,4}}$)({})"])
        lengths = {"minLength": rng.randint(0, 3), "maxLength": rng.randint(3, 8)}
        schemas.append({"type": "string", "pattern": frame.format(random_pattern(rng)), **lengths})
    texts = [json.dumps("".join(rng.choices("aab1. ", k=rng.randint(0, 5)))) for _ in range(40)]
    allowed = bytewise.allowed([(schema, texts) for schema in schemas])
    for schema, found, replies in zip(schemas, allowed, bytewise.walks(schemas, 10), strict=True):
        is_valid = validator(schema).is_valid
        assert found == [text for text in texts if is_valid(json.loads(text))], schema
        if "no value satisfies" in replies:
            continue
        if r"\b" in schema["pattern"]:  # Python draws it beside letters beyond ASCII too.
            schema["pattern"] = "(?a)" + schema["pattern"]
        check_replies(schema, replies)


def test_classes_hold_in_unicode_and_in_ascii(bytewise):
    patterns = [f"^{chars}{{9}}$" for chars in [r"\W", r"\D", r"\S", r"[^\w]", r"[^\W]", r"[^\s]"]]
    walks = bytewise.walks([{"type": "string", "pattern": pattern} for pattern in patterns], 100)
    for pattern, replies in zip(patterns, walks, strict=True):
        for reply in map(json.loads, replies):
            assert re.search(pattern, reply) and re.search(pattern, reply, re.ASCII), ascii(reply)


VALUES = [None, True, False, 0, 1, 5, 2.5, "", "a", "abc", [], [1], ["a", 1], [[], None, 5]]
VALUES += [
    {},
    {"a": 1},
    {"a": "a"},
    {"a": {"a": 5}},
    {"a": [1]},
    {"a": 5, "ab": "a"},
    {"a": "a", "b": 1},
]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_schema(rng, depth, may_refer=False):
    """Keywords in any mixture."""
    if depth == 0 or rng.random() < 0.1:
        return rng.choice([True, True, False, {"type": rng.choice(TYPES)}])
    inner = functools.partial(random_schema, rng, depth - 1, True)

    def branches():
        return [random_schema(rng, depth - 1, may_refer) for _ in range(rng.randint(1, 3))]

    makers = [
        lambda: {"type": rng.sample(TYPES, rng.randint(1, 4))},
        lambda: {"type": rng.choice(["array", "object"])},
        lambda: {"enum": rng.sample(VALUES, 8)},
        lambda: {rng.choice(["minimum", "exclusiveMaximum"]): rng.randint(0, 5)},
        lambda: {rng.choice(["minLength", "maxLength", "minItems", "maxItems"]): rng.randint(0, 2)},
        lambda: {"items": inner()},
        lambda: {"prefixItems": [inner(), inner()]},
        lambda: {"properties": {"b": inner(), "ab": inner(), "a": inner()}},
        lambda: {"patternProperties": {"^a": inner(), "^.?b$": inner()}},
        lambda: {"propertyNames": rng.choice([{"maxLength": 1}, {"pattern": "^a"}])},
        lambda: {"unevaluatedProperties": inner()} if depth == 1 else {},
        lambda: {"minProperties": 1} if depth == 1 else {"maxProperties": rng.randint(0, 2)},
        lambda: {"not": rng.choice([{}, {"const": 1}, {"enum": ["a", ""]}])},
        lambda: {"required": ["a"]},
        lambda: {"additionalProperties": inner()},
        lambda: {rng.choice(["anyOf", "anyOf", "oneOf", "allOf"]): branches()},
        lambda: {"$ref": "#"} if may_refer else {},
    ]
    return {k: v for make in rng.sample(makers, rng.randint(1, 4)) for k, v in make().items()}


def test_random_schemas(bytewise):
    rng = random.Random(8)
    schemas = [random_schema(rng, 3) for _ in range(1000)]
    texts = [json.dumps(value) for value in VALUES]
    # The schema decides in which order required properties come.
    turned = [json.dumps(dict(reversed(x.items()))) if isinstance(x, dict) else "" for x in VALUES]
    allowed = bytewise.allowed([(schema, texts + [*filter(None, turned)]) for schema in schemas])
    compiled = 0
    for schema, found, replies in zip(schemas, allowed, bytewise.walks(schemas, 10), strict=True):
        if '"oneOf" at' in replies:
            continue
        is_valid = validator(schema).is_valid
        passes = [
            text in found or other in found for text, other in zip(texts, turned, strict=True)
        ]
        assert passes == [is_valid(value) for value in VALUES], schema
        if isinstance(replies, list):
            check_replies(schema, replies)
            compiled += 1
    assert compiled > 700
