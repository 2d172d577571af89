"""seeds.py FOLDER: writes FOLDER/TARGET/seeds and FOLDER/TARGET/dictionary, and lists the targets.

Every seed is an input that its target accepts. targets.cpp says how each is laid out.
"""

import base64
import itertools
import json
import math
import re
import struct
import sys
from pathlib import Path

from checkpoint_seeds import checkpoint_seeds
from tensor_seeds import npy_seeds, npz_seeds, pytorch_seeds

ROOT = Path(__file__).resolve().parents[2]
TEXT = "<s> abc ab\tÁb'll 1234, ﬁ中 한\u0301 <m>  a.\r\n😀"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
NUMBERS = [str(2**bits + step) for bits in (22, 31, 32, 63, 64) for step in (-1, 0)]


def joined(*parts):
    return b"\0".join(
        (part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)).encode()
        for part in parts
    )


def gguf_value(value):
    """A value's type and bytes. A tuple is a struct format and a number."""
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kinds, parts = zip(*map(gguf_value, value), strict=True)
        return 9, struct.pack("<IQ", kinds[0], len(parts)) + b"".join(parts)
    code, number = (
        value
        if isinstance(value, tuple)
        else ({bool: "?", int: "i", float: "f"}[type(value)], value)
    )
    return "BbHhIif?..Qqd".index(code), struct.pack(f"<{code}", number)


def gguf_file(keys, tensors=(), alignment=32):
    """A tensor is its type's number, its sizes, its count of bytes and maybe its name."""
    head, data = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)), b""
    for key, value in keys.items():
        kind, content = gguf_value(value)
        head += gguf_value(key)[1] + struct.pack("<I", kind) + content
    for i, (kind, sizes, size, *name) in enumerate(tensors):
        layout = struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, len(data))
        head += gguf_value(name[0] if name else f"t{i}")[1] + layout
        data += b"<" * (size + -size % alignment)  # Near 1 in f16.
    return head + bytes(-len(head) % alignment) + data


def gguf_seeds():
    yield gguf_file({code: (code, 1) for code in "BbHhIif?Qqd"} | {"nested": [[["a"]], [[1]]]})
    yield gguf_file({code: [(code, 1)] * 2 for code in "BbHhIif?Qqd"})
    yield gguf_file({}, [(0, [2, 3], 24), (1, [], 2), (30, [1, 0, 7, 2], 0)])
    yield gguf_file({"general.alignment": ("I", 2)}, [(2, [32, 2], 36), (14, [256], 210)], 2)
    tokens = ["<unk>", "<s>", "<eos>", "<m>", "x", "<0xC3>", *"abc▁Ġ", "ab", "abc", "▁a", "[a]"]
    shared = {
        "tokens": tokens,
        "token_type": [2, 3, 3, 4, 5, 6] + [1] * 9,
        "bos_token_id": 1,
        "add_eos_token": True,
        "eos_token_id": ("I", 2),
    }
    splitters = ["gpt-2", "smollm", "falcon", "llama-bpe", "qwen2", "tekken", "default"]
    for kind in [
        {"model": "llama", "scores": [float(-i // 2) for i in range(15)], "add_space_prefix": True},
        {"model": "bert", "unknown_token_id": 0, "seperator_token_id": 2},
        *({"model": "gpt2", "pre": name, "merges": ["a b", "ab c"]} for name in splitters),
    ]:
        keys = {f"tokenizer.ggml.{key}": value for key, value in (shared | kind).items()}
        templates = {"tokenizer.chat_template": "a", "tokenizer.chat_template.tool_use": "b"}
        yield gguf_file({"general.name": "Phi3", **keys, **templates, "text": TEXT + "ab" * 40})


def model_file(architecture, changes, layer, others=None, width=4):
    """One layer of two heads. Each shape counts in widths, but for those of `others`."""
    keys = {"block_count": 1, "context_length": 8, "attention.head_count": 2}
    keys |= {"embedding_length": width, "feed_forward_length": width, "rope.freq_base": 100.0}
    keys |= {"attention.layer_norm_rms_epsilon": 0.01, **changes}
    keys = {f"{architecture}.{key}": value for key, value in keys.items()}
    shapes = {f"blk.0.{name}": [int(n * width) for n in shape] for name, shape in layer.items()}
    shapes |= {"token_embd": [width, 3], "output_norm": [width], **(others or {})}
    tensors = []
    for name, shape in shapes.items():
        count = math.prod(shape)
        kind, size = (2, count // 32 * 18) if shape[0] == 32 and shape[1:] else (1, 2 * count)
        tensors.append((kind, shape, size, name if name.endswith("bias") else f"{name}.weight"))
    general = {"architecture": architecture, "alignment": ("I", 2), "sampling.top_k": 2}
    return gguf_file({f"general.{key}": value for key, value in general.items()} | keys, tensors, 2)


def model_seeds():
    def each(shape, names):
        return dict.fromkeys(names.split(), shape)

    shared = each([1], "attn_norm ffn_norm") | each([1, 1], "attn_output")
    attention = shared | each([1, 1], "attn_q attn_k attn_v")
    llama = attention | each([1, 1], "ffn_gate ffn_up ffn_down")
    head_norms = each([0.5], "attn_q_norm attn_k_norm")
    gemma = llama | each([1], "post_attention_norm post_ffw_norm")
    fused = shared | {"attn_qkv": [1, 3], "ffn_up": [1, 2], "ffn_down": [1, 1]}
    experts = {"ffn_gate_inp": [1, 0.5]} | each(
        [1, 1, 0.5], "ffn_gate_exps ffn_up_exps ffn_down_exps"
    )
    routing = {"expert_count": 2, "expert_used_count": 1, "expert_weights_norm": False}
    window = {"attention.sliding_window": 2}
    scaling = {"rope.scaling.factor": 2.0, "rope.scaling.original_context_length": 2}

    yield model_file("llama", window, llama, {"output": [4, 3]})
    yield model_file("llama", {"rope.dimension_count": 8}, llama, width=32)
    yield model_file(
        "llama", {"attention.head_count_kv": 1}, llama | each([1, 0.5], "attn_k attn_v")
    )
    yield model_file("llama", scaling, llama, {"rope_freqs": [1]})
    yield model_file("llama", routing, attention | experts)
    biases = each([1], "attn_q.bias attn_k.bias attn_v.bias")
    yield model_file("qwen2", scaling | {"rope.scaling.type": "yarn"}, llama | biases)
    yield model_file("qwen3", {"attention.key_length": 2}, llama | head_norms)
    yield model_file("qwen3moe", routing, attention | experts | head_norms)
    yield model_file("gemma2", {"attn_logit_softcapping": 3.0, "attention.scale": 0.5}, gemma)
    yield model_file(
        "gemma3", window | {"attention.sliding_window_pattern": [True]}, gemma | head_norms
    )
    yield model_file("phi3", scaling, fused, each([1], "rope_factors_short rope_factors_long"))
    biases = each([1], "attn_norm.bias ffn_norm.bias attn_output.bias ffn_up.bias ffn_down.bias")
    yield model_file(
        "gpt2",
        {"attention.layer_norm_epsilon": 0.01},
        fused | biases | {"ffn_up": [1, 1], "attn_qkv.bias": [3]},
        {"position_embd": [4, 8], "output_norm.bias": [4]},
    )


def safetensors_seeds():
    for dtype, size in [("F32", 4), ("BF16", 2), ("I64", 8), ("BOOL", 1), ("F8_E4M3", 1)]:
        header = {
            "__metadata__": {"format": "pt"},
            "a": {"dtype": dtype, "shape": [2, 3], "data_offsets": [1, 1 + 6 * size]},
            "b": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
            "c": {"dtype": dtype, "shape": [0, 7], "data_offsets": [1, 1]},
        }
        data = "x" * (1 + 6 * size)
        yield joined(header, data)
        yield struct.pack("<Q", len(joined(header))) + joined(header) + data.encode()


def stage(kind, **fields):
    return {"type": kind, **fields}


def charsmap():
    """A double-array trie whose one key, "a", becomes "b"."""
    units = [0] * 256
    units[ord("a")] = 1 << 10 | 1 << 8 | ord("a")
    units[ord("a") ^ 1] = 1 << 31
    return base64.b64encode(struct.pack("<257I", 1024, *units) + b"b\0").decode()


def vocabulary_seeds():
    def message(number, content):
        assert len(content) < 128
        return bytes([number << 3 | 2, len(content)]) + content

    types = {"<unk>": 2, "<s>": 3, "1": 4, "<0xC3>": 6} | dict.fromkeys([*"abc▁", "ab", "▁ab"], 1)
    pieces = b"".join(
        message(1, message(1, text.encode()) + struct.pack("<BfBB", 0x15, -i, 0x18, kind))
        for i, (text, kind) in enumerate(types.items())
    )
    for kind, prefixes, collapses in itertools.product((1, 2), (0, 1), (0, 1)):
        trainer = message(2, bytes([0x18, kind, 0x98, 2, 1]))
        yield pieces + trainer + message(3, bytes([0x18, prefixes, 0x20, collapses]))
    tokens = [base64.b64encode(token).decode() for token in [b"a", b"b", b" ", b"ab", b"\xc3"]]
    yield joined("".join(f"{token} {rank}\n" for rank, token in enumerate(tokens)))
    config = {"pattern": r" ?\S+", "default_vocab_size": 7, "default_num_special_tokens": 3}
    vocab = [{"token_bytes": token} for token in tokens]
    specials = [{"rank": 0, "token_str": "<s>"}]
    yield joined({"config": config, "vocab": vocab, "special_tokens": specials})


def tokenizer_seeds():
    tokens = ["?", *"abc▁Ġ", "ab", "abc", "##b", "b</w>", "<0xC3>", "<0x81>", "<0x0A>"]
    vocab = {token: i for i, token in enumerate(tokens)}
    words = {"vocab": vocab, "unk_token": "?"}
    metaspace = stage("Metaspace", replacement="▁", prepend_scheme="first", split=True)
    patterns = [
        r"(?i:'s|'ll)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}|\s+(?!\S)",
        r"[\p{Lu}a-z&&[^\p{Han}]]+?|\b\w{,2}$|(?<=a)\x{4e2d}|\u00e9\h|(?m:.)\z",
    ]
    models = [
        stage("BPE", **words, merges=["a b", "ab c"], byte_fallback=True, fuse_unk=True),
        stage("BPE", **words, merges=[["a", "##b"]], continuing_subword_prefix="##"),
        stage("BPE", **words, merges=[], end_of_word_suffix="</w>", ignore_merges=True),
        stage("WordPiece", **words, max_input_chars_per_word=9),
        stage("WordLevel", **words),
        stage("Unigram", vocab=[[t, -1.5] for t in tokens], unk_id=0, byte_fallback=True),
    ]
    normalizers = [
        *map(stage, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "Strip"]),
        *map(stage, ["BertNormalizer", "ByteLevel"]),
        stage("Prepend", prepend="▁"),
        stage("Replace", pattern={"Regex": " *"}, content="▁"),
        stage("Precompiled", precompiled_charsmap=charsmap()),
    ]
    pre_tokenizers = [
        *map(stage, ["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "ByteLevel", "Digits"]),
        *(stage("Split", pattern={"Regex": regex}, behavior="Isolated") for regex in patterns),
        stage("Split", pattern={"String": "b"}, behavior="MergedWithNext", invert=True),
        stage("Punctuation", behavior="Contiguous"),
        stage("CharDelimiterSplit", delimiter="中"),
        stage("FixedLength", length=3),
        metaspace,
    ]
    decoders = [
        [stage("ByteLevel"), stage("Replace", pattern={"String": "ab"}, content="é")],
        [stage("ByteFallback"), stage("Fuse"), stage("Strip", content="a", start=1, stop=2)],
        [stage("WordPiece"), stage("Replace", pattern={"Regex": "a|$"}, content="_")],
        [stage("BPEDecoder"), metaspace],
    ]
    single = [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}]
    processors = [
        stage("TemplateProcessing", single=single, special_tokens={"s": {"ids": [1]}}),
        stage("BertProcessing", cls=["a", 1], sep=["b", 2]),
    ]
    added = [
        {"id": 0, "content": "<s>", "special": True, "rstrip": True},
        {"id": 0, "content": "<m>", "normalized": True, "lstrip": True, "single_word": True},
    ]
    for i in range(26):
        definition = {
            "added_tokens": added,
            "normalizer": stage("Sequence", normalizers=[normalizers[i % len(normalizers)]]),
            "pre_tokenizer": pre_tokenizers[i % len(pre_tokenizers)],
            "post_processor": processors[i % len(processors)],
            "decoder": stage("Sequence", decoders=decoders[i % len(decoders)]),
            "model": models[i % len(models)],
        }
        yield joined(definition, TEXT + "ab" * 60 * (i % 5 == 0))

    for model, stages in [
        (
            models[3],
            {
                "normalizer": stage("BertNormalizer"),
                "pre_tokenizer": pre_tokenizers[0],
                "post_processor": processors[1],
            },
        ),
        (
            stage("BPE", **words, merges=["a b"]),
            {"pre_tokenizer": stage("ByteLevel", add_prefix_space=False)},
        ),
        (
            models[0] | {"vocab": {t: i for i, t in enumerate(tokens[:10] + BYTES)}},
            {"pre_tokenizer": metaspace},
        ),
    ]:
        yield joined({"added_tokens": added[:1], **stages, "model": model}, "!" + TEXT)


def template_seeds():
    cases = json.loads((ROOT / "tests/chat/jinja_cases.json").read_bytes())
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": None, "tool_calls": [call], "reasoning": "Hm"},
    ]
    yield joined("{{ messages | tojson }}{{ tools }}", {"messages": messages, "tools": [call]})
    for group in cases["renders"].values():
        for source, _ in group:
            # Few variables leave most of the mutations to the template.
            used = {k: v for k, v in cases["variables"].items() if re.search(rf"\b{k}\b", source)}
            request = {"messages": [{"role": "user", "content": ""}], "chat_template_kwargs": used}
            yield joined(source, request) if used else joined(source)


def schema_seeds():
    formats = ["date-time", "duration", "email", "ipv6", "uri", "uuid"]
    tagged = [{"properties": {"k": {"const": k}}, "required": ["k"]} for k in "ab"]
    for schema in [
        {"type": ["integer", "null"], "minimum": -5, "exclusiveMaximum": 100, "multipleOf": 3},
        {"type": "number", "exclusiveMinimum": 0, "maximum": 0.25},
        {"minimum": 1e-30, "maximum": 1e30, "multipleOf": 0.03, "not": {"const": 3}},
        {"type": "string", "pattern": r"(?i)\b(?<!a)\p{Lu}(?=.\d)..$", "maxLength": 9},
        {"$anchor": "a", "patternProperties": {"^a": {"$ref": "#a"}}, "maxProperties": 2},
        {"type": "string", "minLength": 2, "maxLength": 9},
        {"type": "string", "pattern": r"^(?!a)(?:[^\W\d]|\u00e9{2,3}|\.)+?$"},
        {"enum": ["a", "😀", 1.5, None, [1, {"a": True}]]},
        {"type": "array", "prefixItems": [{"const": 1}], "items": {}, "minItems": 1, "maxItems": 4},
        {"properties": {"a": {"$ref": "#"}}, "additionalProperties": {"type": "boolean"}},
        {"type": "object", "propertyNames": {"maxLength": 2}},
        {"type": "object", "oneOf": tagged},
        {"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"anyOf": [*tagged, False]}}},
        *({"type": "string", "format": name} for name in formats),
    ]:
        yield joined(json.dumps(schema), "seed")


def reply_seeds():
    schema = {"properties": {"a": {"anyOf": [{"type": "string"}, {"$ref": "#/properties/a"}]}}}
    call = '{"name": "f", "arguments": {"a": [1, "é\\n"]}}'
    for reply in [
        call,
        f"<think>Hm.</think>So.<tool_call>{call}</tool_call>",
        "<think><tool_call><function=f><parameter=a>\n[1]\n</parameter></function></tool_call>",
        "<tool_call>f<arg_key>a</arg_key><arg_value>None</arg_value></tool_call>",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant to=functions.f<|message|>{}",
        '<|channel>thought\n<channel|><|tool_call>call:f{a:{b:<|"|>c<|"|>}}<tool_call|>',
        "[THINK]Hm.[/THINK][TOOL_CALLS]f[CALL_ID]1[ARGS]{}",
        f"[TOOL_CALLS][{call}, {call}]",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>",
        '<｜DSML｜function_calls><｜DSML｜invoke name="f"></｜DSML｜invoke>',
        "<|tool_call_start|>[f(a='b', c=[True]), g()]<|tool_call_end|>",
        f"<|tool_call|>[{call}]<|/tool_call|>",
    ]:
        yield joined(schema, reply)


# Each target's seeds, and the sources whose short string literals make its dictionary.
TARGETS = {
    "gguf": (gguf_seeds, "src/text/gguf/*"),
    "model": (model_seeds, "src/models/*gguf*.cpp"),
    "npy": (npy_seeds, "src/formats/npy_header.cpp"),
    "npz": (npz_seeds, "src/formats/npy.cpp"),
    "pytorch": (pytorch_seeds, "src/formats/pytorch*.cpp"),
    "quantized": (checkpoint_seeds, "src/tasks/prequantized/*.cpp"),
    "reply": (reply_seeds, "src/chat/*.h"),
    "safetensors": (safetensors_seeds, "src/formats/safetensors_header.cpp"),
    "schema": (schema_seeds, "src/text/grammar/*.cpp"),
    "tokenizer": (tokenizer_seeds, "src/text/tokenizer/*.cpp"),
    "vocabulary": (vocabulary_seeds, "src/text/tokenizer/vocabulary_files.cpp"),
    "template": (template_seeds, "src/text/jinja/*.cpp"),
}


def dictionary(sources):
    code = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob(sources))
    words = {*re.findall(r'(?<!#include )"([!#-\[\]-~]{2,40})"', code), *NUMBERS}
    return "".join(f'"{word}"\n' for word in sorted(words))


if __name__ == "__main__":
    for name, (seeds, sources) in TARGETS.items():
        folder = Path(sys.argv[1], name)
        (folder / "seeds").mkdir(parents=True, exist_ok=True)
        (folder / "dictionary").write_text(dictionary(sources))
        for number, seed in enumerate(seeds()):
            (folder / "seeds" / str(number)).write_bytes(seed)
        print(name)
