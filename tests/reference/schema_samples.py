"""Schemas in the shapes that Pydantic, Zod and schemars give them, with ways to draw valid values.

Each sample pairs a type or schema with a function of a `random.Random`.
"""

import collections
import datetime as dt
import decimal
import enum
import fractions
import ipaddress
import pathlib
import string
import struct
import sys
import uuid
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, Field


def among(*values):
    return lambda rng: rng.choice(values)


def either(*draws):
    return lambda rng: rng.choice(draws)(rng)


def several(draw, least=0, most=3):
    return lambda rng: [draw(rng) for _ in range(rng.randint(least, most))]


def joined(chars, least=1, most=12):
    return lambda rng: "".join(rng.choices(chars, k=rng.randint(least, most)))


def mapping(key, value, least=0):
    return lambda rng: {key(rng): value(rng) for _ in range(rng.randint(least, 3))}


def record(**draws):
    return lambda rng: {name: draw(rng) for name, draw in draws.items()}


def then(draw, convert):
    return lambda rng: convert(draw(rng))


def integer(low, high):
    """Of any length, and often at a bound."""

    def draw(rng):
        size = rng.getrandbits(rng.randint(1, max(-low, high).bit_length()))
        return min(max(rng.choice([size, -size]), low), high)

    return draw


def real(low=-sys.float_info.max, high=sys.float_info.max):
    """Of any magnitude, with few digits or many."""

    def draw(rng):
        while True:
            [anything] = struct.unpack("d", rng.randbytes(8))
            short = float(f"{rng.randint(-99, 99)}e{rng.randint(-25, 25)}")
            near = rng.uniform(max(low, -1e3), min(high, 1e3))
            value = rng.choice([anything, short, short, near, -0.0, 1e16, low, high])
            if low <= value <= high:
                return value

    return draw


ALNUM = string.ascii_letters + string.digits
TEXT = joined(string.printable + "\0\x7f\xa0éßЖ中—\u2028\ufeff😀", 0)
LETTERS = joined("abZéßЖλ中한𠮷")
LABEL = either(joined(ALNUM, 1, 63), among("xn--mnchen-3ya", "a-b", "3com"))
HOST = then(several(LABEL, 1, 2), lambda labels: ".".join([*labels, "international"]))
IPV4 = then(integer(0, 2**32 - 1), ipaddress.IPv4Address)
IPV6 = then(integer(0, 2**128 - 1), ipaddress.IPv6Address)
MOMENT = then(integer(0, 3 * 10**17), lambda us: dt.datetime.min + dt.timedelta(microseconds=us))
ZONE = among(dt.UTC, dt.timezone(dt.timedelta(hours=-9, minutes=-30)))
ANYTHING = either(TEXT, real(), integer(-(10**40), 10**40), among(None, True, [[], {"a": {}}]))


def aware_moment(rng):
    return MOMENT(rng).replace(tzinfo=ZONE(rng))


def random_uuid(version):
    return lambda rng: uuid.UUID(int=rng.getrandbits(128), version=version)


def email(rng):
    name = either(joined(ALNUM + "_+-", 1, 64), among("sean.o'brien", "a.b.c+tag"))(rng)
    return f"{name}@{HOST(rng)}"


def web_url(rng):
    host = either(HOST, IPV4, then(IPV6, "[{}]".format), among("localhost", "my_service"))(rng)
    user = rng.choice(["", "", "user:p%40ss@"])
    port = rng.choice(["", ":8080", f":{rng.randint(1, 65535)}"])
    tail = rng.choice(["", "/", "/api", "?q=a+b&c=/d?", "/a%20b/(c);d,e@f:g~#top"])
    return f"{rng.choice(['http', 'https'])}://{user}{host}{port}{tail}"


URI = either(
    web_url,
    among("s3://bucket/x", "file:///etc/hosts", "mailto:a@example.org", "urn:isbn:0451450523"),
    among("postgresql+psycopg://u:p@db:5432/app", "data:text/plain;base64,SGk=", "tel:+1-816-555"),
)
INSTANT = then(aware_moment, dt.datetime.isoformat)
DAY = then(MOMENT, lambda moment: moment.date().isoformat())
CLOCK = then(MOMENT, lambda moment: moment.time().isoformat())
CENTS = then(integer(0, 10**9), lambda cents: cents / 100)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 20


class Circle(BaseModel):
    kind: Literal["circle"] = "circle"
    radius: float = Field(gt=0)


class Group(BaseModel, extra="forbid"):
    kind: Literal["group"] = "group"
    members: list[Annotated["Circle | Group", Field(discriminator="kind")]]


def shape(rng):
    if rng.random() < 0.6:
        return Circle(radius=real(5e-324)(rng))
    return Group(members=several(shape)(rng))


def where(kind, **constraints):
    return Annotated[kind, Field(**constraints)]


PYDANTIC = [
    (str, TEXT),
    (Any, ANYTHING),
    (float, real()),
    (where(float, ge=0, le=1), either(real(0, 1), among(1.2e-8))),
    (where(float, gt=0), either(real(5e-324), among(3e-5))),
    (where(float, gt=-1e-7, lt=6.02e23), real(-9.9e-8, 6e23)),
    (where(float, multiple_of=0.01, ge=0), CENTS),
    (where(float, multiple_of=5), then(integer(-(10**6), 10**6), lambda n: 5.0 * n)),
    (int, integer(-(10**100), 10**100)),
    (where(int, ge=-(2**127), le=2**127 - 1), integer(-(2**127), 2**127 - 1)),
    (where(int, gt=10**20, lt=10**30), integer(10**20 + 1, 10**30 - 1)),
    (Literal[3**70, 1e-30, 2.5, "a", None], among(3**70, 1e-30, 2.5, "a", None)),
    (decimal.Decimal, then(CENTS, lambda n: decimal.Decimal(str(n)))),
    (fractions.Fraction, then(integer(1, 99), lambda n: fractions.Fraction(1, n))),
    (dt.datetime, either(MOMENT, aware_moment)),
    (dt.date, then(MOMENT, dt.datetime.date)),
    (dt.time, either(then(MOMENT, dt.datetime.time), then(aware_moment, dt.datetime.timetz))),
    (dt.timedelta, then(integer(-(10**16), 10**16), lambda us: dt.timedelta(microseconds=us))),
    (dt.timedelta, then(integer(0, 10**8), lambda seconds: dt.timedelta(seconds=seconds))),
    (uuid.UUID, random_uuid(None)),
    (pydantic.UUID1, random_uuid(1)),
    (pydantic.AnyUrl, URI),
    (pydantic.HttpUrl, web_url),
    (pydantic.HttpUrl, among("https://example.com/#/#room:example.org")),
    (pydantic.PostgresDsn, among("postgres://u:p@a:5432,b:5433/app")),
    (pydantic.IPvAnyAddress, either(IPV4, IPV6)),
    (ipaddress.IPv6Address, either(IPV6, among("::ffff:192.0.2.1"))),
    (ipaddress.IPv4Network, among("10.0.0.0/8")),
    (pathlib.Path, among("a/b c.txt")),
    (pydantic.ByteSize, integer(0, 10**15)),
    (where(str, pattern=r"^\p{L}+$", max_length=50), LETTERS),
    (where(str, pattern=r"^[\w\s]{1,200}$"), either(LETTERS, among("José\xa0_1", "नमस्ते"))),
    (where(str, pattern=r"(?i)^\p{Greek}*[a-f]+\b"), among("λΩAbC d", "F")),
    (where(str, pattern=r"^\D*$"), LETTERS),
    (set[int], several(integer(0, 9))),
    (frozenset[str], several(TEXT)),
    (collections.deque[bool], several(among(True, False))),
    (tuple[int, str], among((1, "a"))),
    (dict[int, str | None], mapping(integer(-9, 9), either(TEXT, among(None)))),
    (dict[Level, float], mapping(among(*Level), real())),
    (dict[uuid.UUID, Level], mapping(random_uuid(4), among(*Level))),
    (dict[where(str, pattern="^x-", max_length=9), int], mapping(among("x-", "x-é"), among(1))),
    (where(dict[str, int], min_length=1, max_length=3), mapping(TEXT, among(1), least=1)),
    (Annotated[Circle | Group, Field(discriminator="kind")], shape),
]


def of(kind, **keywords):
    return {"type": kind, **keywords}


def text(format_=None, pattern=None, **keywords):
    given = {"format": format_, "pattern": pattern, **keywords}
    return of("string", **{name: value for name, value in given.items() if value})


def struct_of(is_closed=True, **properties):
    closing = {"additionalProperties": False} if is_closed else {}
    return of("object", properties=properties, required=[*properties], **closing)


def nested_lists(rng):
    return several(nested_lists, 0, 1)(rng)


NUMBER, STRING, NEVER = of("number"), of("string"), {"not": {}}
PAIR = among(["a", 1.5])
TAGGED = [struct_of(tag={"const": "a"}, x=NUMBER), struct_of(tag={"const": "b"}, x=STRING)]
TAGGED_VALUE = either(record(tag=among("a"), x=real()), record(tag=among("b"), x=TEXT))

# zod-to-json-schema, in draft 7 and for OpenAPI.
ZOD_3 = [
    ({"anyOf": [{"anyOf": [NEVER, of("boolean")]}, of("null")]}, among(True, None)),
    (of("object", properties={"gone": NEVER, "a": {}}), record(a=ANYTHING)),
    (of(["string", "number", "null"]), either(TEXT, real(), among(None))),
    (of("string", enum=["a", "<b>"], nullable=True), among("a", "<b>", None)),
    (of("number", minimum=0, exclusiveMinimum=True), real(5e-324)),
    (of("number", multipleOf=0.01), CENTS),
    (of("integer", format="int64", maximum=2.0**64), integer(-(2**64), 2**64)),
    (of("array", items=[STRING, NUMBER], minItems=2, maxItems=2), PAIR),
    (of("array", items=[STRING], additionalItems=NUMBER, minItems=1), PAIR),
    (of("array", uniqueItems=True, items={}), PAIR),
    (
        of("object", additionalProperties=NUMBER, propertyNames={"enum": ["a", "b"]}),
        mapping(among("a", "b"), real()),
    ),
    (
        of("object", properties={"a": NUMBER}, additionalProperties=True),
        record(a=real(), more=ANYTHING),
    ),
    ({"anyOf": TAGGED}, TAGGED_VALUE),
    (text("email"), either(email, among('"a b"@example.org', "a@[192.0.2.1]", "root@localhost"))),
    (text("idn-email"), either(email, among("josé@münchen.de"))),
    (text("uri"), URI),
    (text("hostname"), HOST),
    (text("date-time"), either(INSTANT, among("2016-12-31T23:59:60Z"))),
    (text("time"), CLOCK),
    (text("duration"), among("P1W", "PT0.5S", "P1Y2D", "PT86400000S", "PT1H5S")),
    (of("string", anyOf=[{"format": "ipv4"}, {"format": "ipv6"}]), then(either(IPV4, IPV6), str)),
    (of("string", allOf=[{"pattern": r"^a\-\ "}, {"pattern": r"\é$"}]), among("a- é", "a- \né")),
    (
        text(None, r"^(\p{Extended_Pictographic}|\p{Emoji_Component})+$"),
        among("👍🏽", "🇩🇪", "👩‍💻"),
    ),
]

SAFE = 2**53 - 1
# toJSONSchema writes a pattern beside each format. These use the same constructs as Zod's.
ZOD_4 = [
    (of("integer", minimum=-SAFE, maximum=SAFE), integer(-SAFE, SAFE)),
    (of("number", minimum=-sys.float_info.max, maximum=sys.float_info.max), real()),
    (
        of("number", exclusiveMinimum=0, maximum=3.4028234663852886e38),
        real(5e-324, 2.0**128 - 2**104),
    ),
    (of("number", enum=[1, 0.5, 1e21]), among(1, 0.5, 1e21)),
    (of("array", prefixItems=[STRING, NUMBER], items=False), PAIR),
    (
        of("object", propertyNames={"enum": ["a", "b"]}, additionalProperties={}, required=["a"]),
        record(a=ANYTHING, b=ANYTHING),
    ),
    (
        of("object", propertyNames=NUMBER, additionalProperties=STRING),
        mapping(among("1", "-2.5"), TEXT),
    ),
    ({"oneOf": TAGGED}, TAGGED_VALUE),
    ({"allOf": [struct_of(a=NUMBER), struct_of(b=STRING)]}, record(a=real(), b=TEXT)),
    ({"$anchor": "list", **of("array", items={"$ref": "#list"})}, nested_lists),
    (text("email", r"^(?!\.)(?!.*\.\.)[\w'+.-]*[\w+-]@([a-zA-Z\d-]+\.)+[a-z]{2,}$"), email),
    (text("hostname", r"^(?=.{1,253}\.?$)([a-zA-Z\d-]{1,63}\.)*[a-zA-Z\d-]{1,63}\.?$"), HOST),
    (text("time", r"^\d\d:\d\d(?::\d\d(?:\.\d+)?)?$"), either(CLOCK, among("09:30"))),
    (text("date-time", r"^[\d-]{10}T[\d:.]+Z?$"), then(MOMENT, dt.datetime.isoformat)),
    (
        text("duration", r"^P(?:\d+W|(?!.*W)(?=T?\d)(\d+D)?(T(?=\d)(\d+H)?(\d+([.,]\d+)?S)?)?)$"),
        among("P2W", "P1DT0,5S", "PT36H"),
    ),
    (text("nanoid", r"^[\w-]{21}$"), joined(ALNUM + "_-", 21, 21)),
    (text("starts_with", r"^a\/.*"), then(TEXT, "a/{}".format)),
    (text("lowercase", "^[^A-Z]*$"), then(TEXT, str.lower)),
    (text(None, r"^<[\s\S]{0,12}>$"), then(TEXT, "<{}>".format)),
    (text(None, r"^(?=.*\d)(?=.*[A-Z])(?=.*\W).{8,64}$"), among("Passwört 1", "A1€€€€€€")),
]

SCHEMARS = [
    (of("integer", format="uint128", minimum=0), integer(0, 2**128 - 1)),
    (of("integer", format="uint8", minimum=0.0, maximum=255.0), integer(0, 255)),
    (of("integer", format="int32", **{"not": {"const": 0}}), among(-1, 1, 2**31 - 1)),
    (of(["number", "null"], format="double"), either(real(), among(None))),
    (text(minLength=1, maxLength=1), joined('a\n"é😀', 1, 1)),
    (text("partial-date-time"), then(MOMENT, dt.datetime.isoformat)),
    (text("date"), DAY),
    (text("ip"), then(either(IPV4, IPV6), str)),
    (text("uuid"), then(random_uuid(4), str)),
    (of(["string", "number"], pattern=r"^-?\d+(\.\d+)?([eE]\d+)?$"), either(real(), among("1.50"))),
    (of("array", items=STRING, uniqueItems=True), among([], ["a", "b"])),
    (
        of("object", additionalProperties=False, patternProperties={r"^-?\d+$": STRING}),
        mapping(then(integer(-99, 99), str), TEXT),
    ),
    # Properties are sorted, so an optional one may stand before those that a model thinks of first.
    (
        struct_of(False, age=NUMBER, name=STRING) | {"required": ["name"]},
        record(name=TEXT, age=real()),
    ),
    (
        {"oneOf": [text(enum=["Unit"]), struct_of(Wrapped=NUMBER), struct_of(Other=True)]},
        either(among("Unit"), record(Wrapped=real()), record(Other=ANYTHING)),
    ),
    (
        struct_of(False, id=NUMBER)
        | {"oneOf": [struct_of(False, A=STRING), struct_of(False, B=NUMBER)]}
        | {"unevaluatedProperties": False},
        either(record(id=real(), A=TEXT), record(id=real(), B=real())),
    ),
    ({"anyOf": [{"enum": []}, False, of("null")]}, among(None)),
]
