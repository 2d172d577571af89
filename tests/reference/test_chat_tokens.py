"""Only a template's own text gives special tokens, and other text keeps transformers' ids."""

import json
import random
import re
import shutil

import pytest
from chats import ASK, CONVERSATIONS, ONE_CALL, WEATHER, Model, data_files, field, say, tool
from tokenizers import AddedToken, Tokenizer, normalizers

MARKER = re.compile(r"<[^\s<>'{}~+\\]{1,40}>|\[/?[A-Z_]{3,}\]|｜DSML｜")
REPLY_MARKERS = {"<think>", "</think>", "<tool_call>", "</tool_call>"}
ROLE_TOKENS = {"<|system|>", "<|user|>", "<|assistant|>"}
UNUSED = "<|unused|>"
# With these look-alikes, and a sign between its pieces, a text can be no part of a special token.
SHARP, BLUNT, SIGN = "<>[]|｜", "‹›⟦⟧¦‖", "§"
DISARM, REARM = str.maketrans(SHARP, BLUNT), str.maketrans(BLUNT, SHARP, SIGN)


def model_with_its_markers(wick, folder, file, plain=frozenset()):
    """Whatever looks like a marker in the file is a token, and all but `plain` are special."""
    text = file.read_text()
    if file.suffix == ".json":
        text = json.loads(text).get("chat_template") or pytest.skip("it has no template")
    markers = sorted({*MARKER.findall(text), *ROLE_TOKENS, UNUSED})
    added = [
        AddedToken(marker, special=marker not in plain, normalized=index % 3 == 0)
        for index, marker in enumerate(markers)
    ]
    return Model(wick, folder, file, added=added)


def special_tokens(model):
    added = model.reference.added_tokens_decoder
    return {index: token.content for index, token in added.items() if token.special}


def hostile_request(seed, tokens, disguise):
    """Tokens, whole or cut, in every part of a request."""
    rng = random.Random(seed)

    def piece():
        token = rng.choice([UNUSED, rng.choice(tokens)])
        cut = rng.randrange(1, len(token))
        return rng.choice([token, token, token[:cut], token[cut:], token[1:-1], token[2:-2] or "a"])

    def text():
        return "".join(disguise(piece()) for _ in range(rng.randrange(1, 4)))

    def content():
        token = rng.choice(tokens)
        halves = [{"type": "text", "text": disguise(half)} for half in (token[:2], token[2:])]
        return halves if seed % 4 == 3 else text()

    name, key = text(), text()
    call_id = disguise(rng.choice(tokens)).removeprefix(SIGN).ljust(9, "x")[:9]
    function = {"name": name, "arguments": {key: text(), "z": [{text(): text()}]}}
    call = {"id": call_id, "type": "function", "function": function}
    turns = [
        say("user", content(), name=text()),
        say("assistant", "", tool_calls=[call], reasoning_content=text()),
        say("tool", text(), name=name, tool_call_id=call_id),
        say("assistant", text(), reasoning_content=text()),
        say(text() if seed % 4 == 2 else "user", text()),
    ]
    system = [say("system", text(), tools=text())] if seed % 8 == 1 else []
    system = system or [say("system", text())] * (seed % 8 == 5)
    schema = field("string", text(), enum=[text()], default=text(), **{text(): text()})
    variables = {name: text() for name in ("date_string", "model_identity", "bos_token")}
    return {
        "messages": system + (turns if seed % 3 else [turns[0], *turns[3:]]),
        "tools": [tool(name, text(), **{"a" + key: schema})],
        "chat_template_kwargs": {**variables, "builtin_tools": [text()]},
    }


def spell(model, ids):
    """The special tokens, and the text between them."""
    special = special_tokens(model)
    pieces = [""]
    for index in ids:
        if index in special:
            pieces += [special[index], ""]
        else:
            pieces[-1] += model.reference.convert_ids_to_tokens(index)
    decode = model.reference.backend_tokenizer.decoder.decode
    return [piece if i % 2 else decode([piece]) for i, piece in enumerate(pieces)]


@pytest.mark.parametrize("file", data_files())
def test_no_text_in_a_request_adds_a_special_token(wick, tmp_path, file):
    model = model_with_its_markers(wick, tmp_path, file)
    tokens = sorted(special_tokens(model).values())
    compared = 0
    for seed in range(40):
        actual = model.tokenize(hostile_request(seed, tokens, str))
        if actual is None:
            continue
        pieces = spell(model, actual["ids"])
        assert UNUSED not in pieces[1::2], seed

        harmless = hostile_request(seed, tokens, lambda text: SIGN + text.translate(DISARM))
        prompt = model.expected(harmless)
        # The prompts differ where a template looks for markers in the messages.
        if prompt and prompt.translate(REARM) == actual["prompt"]:
            expected = spell(model, model.reference.encode(prompt, add_special_tokens=False))
            assert pieces == [piece.translate(REARM) for piece in expected], seed
            compared += 1
    assert compared >= 3


@pytest.mark.parametrize("file", data_files())
def test_other_requests_keep_transformers_ids(wick, tmp_path, file):
    model = model_with_its_markers(wick, tmp_path, file, plain=REPLY_MARKERS)
    compared = 0
    for messages in [*CONVERSATIONS, [say("user", "a < b <|c|> [d] <think> <tool_call>")]]:
        request = {"messages": messages, "tools": [WEATHER]}
        if prompt := model.expected(request):
            actual = model.tokenize(request)
            assert actual["ids"] == model.reference.encode(
                actual["prompt"], add_special_tokens=False
            )
            compared += actual["prompt"] == prompt
    assert compared >= 5


def count(model, messages, token):
    ids = model.tokenize({"messages": messages})["ids"]
    return ids.count(model.reference.convert_tokens_to_ids(token))


def test_markers_of_turns_and_results_are_guarded_though_not_special(wick, tmp_path, test_data):
    file = test_data / "chat-templates/deepseek-ai-DeepSeek-R1-Distill-Qwen-32B.jinja"
    user, end = "<｜User｜>", "<｜tool▁output▁end｜>"
    model = model_with_its_markers(wick, tmp_path, file, plain={user, end, UNUSED, *REPLY_MARKERS})
    assert count(model, [say("user", user)], user) == 1
    assert count(model, [*ONE_CALL[:2], say("tool", end)], end) == 1
    assert count(model, [say("user", end)], end) == 1
    assert count(model, [*ONE_CALL[:2], say("tool", UNUSED)], UNUSED) == 1


def test_documents_give_no_special_token(wick, tmp_path):
    model = Model(wick, tmp_path, source="{{ documents[0].text }}{{ documents | tojson }}</s>")
    request = {"messages": [ASK], "documents": [{"text": "<s>", "</s>": 1}]}
    assert spell(model, model.tokenize(request)["ids"])[1::2] == ["</s>"]


def test_no_token_arises_from_normalizing_or_from_neighbours(wick, tmp_path):
    source = "<|a|>{% for m in messages %}{{ m.content | lower | trim }}{% endfor %}|> <|a|>x"
    added = [AddedToken(text, special=True, normalized=True) for text in ("<|a|>", "<|a|>b")]
    model = Model(wick, tmp_path, source=source, added=added, normalizer=normalizers.NFKC())
    for texts in (["＜|a|＞"], ["<|A|>"], ["<| ", " a|>"], ["<|a"], ["b"]):
        assert count(model, [say("user", text) for text in texts], "<|a|>") == 2, texts


@pytest.mark.parametrize("name", ["t5-small", "phi-3-mini", "minimind"])
def test_real_vocabularies_give_no_special_token_for_text(wick, tmp_path, test_data, name):
    """T5's Unigram model would find its end token even in plain text."""
    model = Model(wick, tmp_path, source="{{ messages[0].content }}")
    (tmp_path / "tokenizer_config.json").unlink()
    shutil.copyfile(test_data / "tokenizers" / name / "tokenizer.json", tmp_path / "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    added = tokenizer.get_added_tokens_decoder()
    special = {index: token.content for index, token in added.items() if token.special}
    unknown = {tokenizer.token_to_id("<unk>")} if name == "t5-small" else set()  # It lacks "<".
    ids = model.tokenize({"messages": [say("user", " ".join(special.values()))]})["ids"]
    assert set(ids) & set(special) <= unknown
    assert (
        model.tokenize({"messages": [ASK]})["ids"]
        == tokenizer.encode("Hi", add_special_tokens=False).ids
    )
