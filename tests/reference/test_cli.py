"""The command line as a user meets it: flags, streams, exit statuses and signals."""

import contextlib
import json
import math
import os
import pty
import re
import resource
import select
import shutil
import signal
import subprocess
import sys
import termios

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from scripted_agent import template_of
from scripted_models import write_scripted_model
from tokenizers import Tokenizer, decoders, models, processors
from transformers import PreTrainedTokenizerFast

# A token is a character, so a prompt's length shows what is in it.
ALPHABET = "abcdefghijklmnopqrstuvwxyzH :;"
WIDTH = 32
CONFIG = {
    "model_type": "llama",
    "vocab_size": len(ALPHABET),
    "hidden_size": WIDTH,
    "intermediate_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 500_000,
}
TEMPLATE = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}assistant:"
# The model has no end token, so without -n a reply takes minutes.
SAMPLING = ["--device", "cpu", "--temperature", "1", "--seed", "1"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("petit modèle")
    (folder / "config.json").write_text(json.dumps({**CONFIG, "eos_token_id": None}))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(ALPHABET)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.post_processor = processors.TemplateProcessing("H $A", special_tokens=[("H", 26)])
    tokenizer.save(str(folder / "tokenizer.json"))

    layer = "model.layers.0."
    shapes = {name: (len(ALPHABET), WIDTH) for name in ("model.embed_tokens", "lm_head")}
    shapes |= {f"{layer}self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    shapes |= {f"{layer}mlp.{name}_proj": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    norms = ["model.norm", layer + "input_layernorm", layer + "post_attention_layernorm"]
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.2, shape) for name, shape in shapes.items()}
    weights |= {name: np.ones(WIDTH) for name in norms}
    tensors = {f"{name}.weight": array.astype(np.float32) for name, array in weights.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


@contextlib.contextmanager
def running(*command, **streams):
    with subprocess.Popen(command, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, pattern):
    text = b""
    while not re.search(pattern, text):
        assert select.select([descriptor], [], [], 60)[0], text
        piece = os.read(descriptor, 4096)
        assert piece, text
        text += piece
    return text.decode()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "name a command"),
        ("dance", '"dance" was not expected;'),
        ("genrate -m M", "did you mean generate?"),
        ("generate -m M -p a --temprature 1", "did you mean --temperature?"),
        ("generate -m M -p a --max_tokens=1", "did you mean --max-tokens?"),
        ("generate --modle M -p a", "did you mean --model?"),
        ("doctor --verbose", "--verbose"),
        ("doctor \x1b[31m", "\\x1b[31m"),
        ("generate --model= -p a", "must not be empty"),
        ("generate -p hi", "--model"),
        ("generate -m M", "exactly one of"),
        ("generate -m M -p", "--prompt"),
        ("generate -m M -p why so", "so"),
        ("generate -m M -p a -p b", "--prompt"),
        ("generate -m M -p a --prompt-file f", "exactly one of"),
        ("generate -m M -p a --prompt-ids 1", "exactly one of"),
        ("generate -m M --chat --prompt-ids 1", "--chat"),
        ("generate -m M -p a --system s", "--chat"),
        *((f"generate -m M --prompt-ids {ids}", "1,2,3") for ids in ("1,x", "1,,2", "-1", "1e99")),
        *(
            (f"generate -m M -p a --{flag} {value}", f"--{flag}: expected")
            for flag, values in {
                "device": "tpu cuda: cuda:-1 cuda:1x",
                "dtype": "f64 i32",
                "quant": "q4 q4_k q2_k f32",
                "threads": "-1 1.5 99999",
                "context": "-1 1 16777217 99999999999999999999",
                "kv-memory": "lots 0 2X -1G 1..5G 99999999T",
                "max-tokens": "0 -3 ten",
                "temperature": "-1 nan inf 0,7 1e30",
                "top-k": "-1",
                "top-p": "-0.1 2",
                "min-p": "1.1",
                "repeat-penalty": "0 1e-9 1001",
                "seed": "-1 18446744073709551616",
            }.items()
            for value in values.split()
        ),
        ("chat -m M -p hi", "-p"),
        ("chat M M", "was not expected"),
        ("chat M -m M", "--model"),
        ("transcribe M", "one model and one file"),
        ("transcribe -m M", "one model and one file"),
        ("transcribe M M -m M", "one model and one file"),
        ("completion tcsh", "bash, fish or zsh"),
        ("generate M -p a --temp 0.5", "in place of --temp, wick has --temperature;"),
        ("chat M -c 4096", "in place of -c, wick has --context;"),
        ("chat -hf M", "in place of -hf, wick has --model;"),
        ("generate M -p a -ngl 99", "in place of -ngl, wick has --gpu-memory, which"),
        ("serve M --max-model-len=4096", "in place of --max-model-len, wick has --context;"),
        ("serve M --gpu-memory-utilization 0.9", "--gpu-memory, which takes a size"),
        ("serve M --jinja", "wick needs no --jinja, as"),
        ("serve M --tool-call-parser hermes", "wick needs no --tool-call-parser, as"),
        ("chat M -cnv", "wick needs no -cnv, as"),
        ("generate M -p a -cnv", "in place of -cnv, wick has --chat;"),
        ("chat M --reasoning-budget 0", "wick has --reasoning-effort, which"),
        ("serve M --reasoning-budget 0", "thinking_token_budget"),
        ("serve M --chat-template-kwargs {}", "chat_template_kwargs"),
        ("serve M --system-prompt a", "its own system message"),
        ("ps", "/v1/models"),
        ("generate M -p a --draft eagle", "expected auto, ngram or none"),
        ("serve M --draft-tokens 16", "--draft-tokens"),
        ("show M", "in place of show, wick has list"),
        ("run M", "in place of run, wick has chat, or"),
        ("rm M", "in place of rm, wick has remove;"),
        ("generate M -p a --reasoning-effort low", "--chat"),
        ("tokenize M -p a --temp 1", '"--temp" was not expected'),
        ("tokenize -m M", "--messages"),
        ("tokenize -m M -p a --messages f", "exactly one of"),
        ("quantize -m M -o f", "--type"),
        ("quantize -m M --type q4_0", "--output"),
        ("quantize -m M --type q4_0 --output=", "must not be empty"),
        ("quantize -m M --type iq2_xs -o f", "q4_k_m, q5_k_m"),
        ("quantize -m M --type f16 -o f --split-size 0", "--split-size"),
        ("perplexity -m M", "--file"),
        ("perplexity -m M --file f --context 2", "--context"),
        ("bench -m M --quant q3", "q4_k_m, q5_k_m"),
        ("bench -m M --new-tokens 1", "--new-tokens"),
        ("bench -m M --batch 0", "--batch"),
        ("bench -m M --batch 5000", "from 1 to 1024"),
        ("bench -m M --temperature 1e30", "--temperature"),
        *(
            (f"bench -m M --{flag} 16777217", f"--{flag}")
            for flag in ("prompt-tokens", "new-tokens", "warm-ups", "repeats")
        ),
    ],
)
def test_wrong_usage_exits_2_before_anything_loads(wick, tmp_path, line, named):
    run = wick.run(*(tmp_path / "absent" if word == "M" else word for word in line.split()))
    assert (run.returncode, run.stdout) == (2, "")
    assert named in run.stderr and "--help" in run.stderr and run.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "flags",
    [
        "--context 2 --temperature 0 --top-p 0 --min-p 0 --repeat-penalty 1e-3",
        "--context 0 --temperature 1e6 --top-p 1 --min-p 1 --repeat-penalty 1e3",
    ],
)
def test_the_ends_of_each_range_are_accepted(wick, model, flags):
    reply = wick.json("generate", "-m", model, "--prompt-ids", 1, "-n", 1, *flags.split())
    assert len(reply["tokens"]) == 1


def test_help_and_version(wick):
    assert re.fullmatch(r"wick \d+\.\d+\.\d+\n", wick.run("--version").stdout)
    for command in ("generate", "chat", "tokenize", "bench", "quantize", "perplexity", "doctor"):
        assert command in wick.run("--help").stdout
        run = wick.run(command, "--help")
        assert (run.returncode, run.stderr) == (0, "")
        assert f"wick {command}" in run.stdout and "--json" in run.stdout
    assert wick.run("help", "embed").stdout == wick.run("embed", "--help").stdout != ""


def test_a_failure_exits_1_with_one_message(wick, model, tmp_path):
    absent = tmp_path / "absent"
    for command in (
        ["generate", "-m", absent, "-p", "a"],
        ["generate", "-m", model, "--prompt-file", absent],
        ["tokenize", "-m", model, "--messages", absent],
        ["chat", "-m", absent],
        ["bench", "-m", absent],
        ["quantize", "-m", absent, "--type", "f16", "-o", tmp_path / "new.gguf"],
        ["perplexity", "-m", model, "--file", absent],
    ):
        run = wick.run(*command, "--device", "cpu", stdin="")
        assert (run.returncode, run.stdout) == (1, "")
        assert re.fullmatch(r"error: .*absent.*\n", run.stderr)


def test_tokenize(wick, model, tmp_path):
    tokenize = ["tokenize", "-m", model]
    assert wick.run(*tokenize, "-p", "cab").stdout == "26,2,0,1\n"
    assert wick.json(*tokenize, "-p", "cab", "--no-special") == {"ids": [2, 0, 1], "text": "cab"}
    assert wick.json(*tokenize, "-p", "")["ids"] == wick.json(*tokenize, "--prompt=")["ids"] == [26]
    (tmp_path / "prompt").write_text(" a ")
    assert wick.json(*tokenize, "--prompt-file", tmp_path / "prompt")["text"] == "H a "
    assert wick.json(*tokenize, "--prompt-file", "-", stdin=" a ")["text"] == "H a "


@pytest.mark.parametrize(
    "text", ["-x", "--json", "[a,b]", "{}", "%%", "--", "++", "--prompt=", "-c", " ", '"a"', "a\nb"]
)
def test_a_prompt_is_taken_as_typed(wick, tmp_path, text):
    letters = sorted(set(text))
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert wick.json("tokenize", "-m", tmp_path, "-p", text)["ids"] == list(
        map(letters.index, text)
    )


def test_the_model_may_stand_without_a_flag(wick, model):
    for words in [model, "-p", "cab"], ["-p", "cab", model], ["--json", model, "--prompt=cab"]:
        assert wick.json("tokenize", *words)["ids"] == [26, 2, 0, 1]


def test_generate_prints_text_or_json(wick, model):
    command = ["generate", "-m", model, *SAMPLING]
    reply = wick.json(*command, "-p", "abc", "-n", 20)
    assert reply["text"] == "".join(ALPHABET[token] for token in reply["tokens"])
    assert len(reply["tokens"]) == len(reply["logprobs"]) == 20
    assert (reply["prompt_tokens"], reply["finish_reason"]) == (4, "length")
    assert len(reply["timings"]) == 4 and min(reply["timings"].values()) > 0

    for prompt in (["-p", "abc"], ["--prompt-ids", "26,0,1,2"], ["--prompt-ids", "[26, 0, 1, 2]"]):
        run = wick.run(*command, *prompt, "--sample-len", 20)
        assert run.stdout == reply["text"] + "\n"
        assert "20 tokens" in run.stderr


def test_drafts_are_counted_and_leave_the_reply_alone(wick, model):
    command = ["generate", "-m", model, "-p", "abc", "-n", 100, "--temperature", 0]
    plain, drafted = wick.json(*command, "--draft", "none"), wick.json(*command)
    assert drafted["tokens"] == plain["tokens"]
    assert drafted["drafted_tokens"] >= drafted["accepted_tokens"] > 20
    assert plain["drafted_tokens"] == plain["accepted_tokens"] == 0
    assert 0 < wick.json(*command, "--draft-tokens", 1)["accepted_tokens"] <= 50


def test_generate_chat_applies_the_template(wick, model):
    flags = ["--chat", "--system", "be", "-p", "hi", "-n", 1]
    reply = wick.json("generate", "-m", model, *flags)
    assert reply["prompt_tokens"] == len("system:be;user:hi;assistant:")


def test_a_model_without_a_tokenizer_prints_ids(wick, model, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_bytes((model / name).read_bytes())
    command = ["generate", "-m", tmp_path, "--prompt-ids", "1", "-n", 3, *SAMPLING]
    assert json.loads(f"[{wick.run(*command).stdout}]") == wick.json(*command)["tokens"]


@pytest.mark.parametrize(
    ("line", "files", "cause"),
    [
        ("generate -p a", {}, "has no model.safetensors"),
        ("chat", {}, "has no model.safetensors"),
        *(
            (line, {"tokenizer.json": content}, cause)
            for line in ("generate -p a", "generate --prompt-ids 1 --stop a", "chat")
            for content, cause in [(None, "no tokenizer.json.*merges.txt"), ("{", "tokenizer")]
        ),
        *(
            (line, {"chat_template.jinja": content}, cause)
            for line in ("generate --chat -p a", "chat")
            for content, cause in [(None, "has no chat template"), ("{% if %}", "template.jinja")]
        ),
        ("generate --prompt-ids 1,30", {}, "token id 30 is out of range"),
        ("generate -p abc --context 4", {}, "4 tokens leaves no room .* context of 4"),
        ("generate --chat -p a --context 17", {}, "17 tokens leaves no room"),
        ("chat --system be --context 27", {}, "27 tokens leaves no room"),
        (
            "generate -p abc",
            {"config.json": json.dumps({**CONFIG, "max_position_embeddings": 4})},
            "context of 4",
        ),
    ],
)
def test_a_request_is_refused_before_the_weights_are_sought(
    wick, model, tmp_path, line, files, cause
):
    folder = shutil.copytree(model, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors"))
    for name, content in files.items():
        (folder / name).unlink()
        if content:
            (folder / name).write_text(content)
    message = wick.error(*line.split(), "-m", folder, *SAMPLING, stdin="a\nb\n")
    assert re.fullmatch(f"error: .*{cause}.*\n", message)


@pytest.mark.parametrize(
    ("file", "named"),
    [("tokenizer.json", "tokenizer.json"), ("chat_template.jinja", "chat template")],
)
def test_offline_a_missing_file_is_blamed_on_the_cache(wick, model, tmp_path, file, named):
    repo, commit = tmp_path / "models--acme--tiny", "a" * 40
    shutil.copytree(model, repo / "snapshots" / commit, ignore=shutil.ignore_patterns(file))
    command = ["generate", "-m", "acme/tiny", "--revision", commit, "--chat", "-p", "a", *SAMPLING]
    message = wick.error(*command, env={"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    assert f"has no {named}" in message and "in the cache; unset HF_HUB_OFFLINE" in message


def run_in_a_gib_of_address_space(wick, *args):
    if sys.platform != "linux":
        pytest.skip("needs RLIMIT_AS")
    return subprocess.run(
        [wick.binary, *args, "--threads", "1", *SAMPLING],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "line",
    [
        "generate --prompt-ids 1 -n 1 --context 64",
        "bench --prompt-tokens 1 --new-tokens 2 --repeats 1",
    ],
)
def test_mapped_weights_count_once_against_the_address_space(wick, model, tmp_path, line):
    vocabulary = 600 * 2**20 // (2 * WIDTH * 4)  # Two tables of f32 that fit once, but not twice.
    (tmp_path / "config.json").write_text(json.dumps({**CONFIG, "vocab_size": vocabulary}))
    header, size = {}, 0
    for name, tensor in load_file(model / "model.safetensors").items():
        shape = [vocabulary if side == len(ALPHABET) else side for side in tensor.shape]
        start, size = size, size + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, size]}
    text = json.dumps(header).encode().ljust(4096)
    with open(tmp_path / "model.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + size)  # Zeros that take no room on the disk.
    run = run_in_a_gib_of_address_space(wick, *line.split(), "-m", tmp_path)
    assert run.returncode == 0, run.stderr


def test_weights_beyond_the_address_space_name_the_remedy(wick, model, tmp_path):
    shutil.copy(model / "config.json", tmp_path)
    with open(tmp_path / "model.safetensors", "wb") as file:
        file.truncate(2**31)
    run = run_in_a_gib_of_address_space(wick, "generate", "-m", tmp_path, "--prompt-ids", "1")
    assert run.returncode == 1
    assert "not enough memory to map its 2.0 GiB" in run.stderr and "ulimit -v" in run.stderr


def test_stop_strings_are_never_printed(wick, model):
    command = ["generate", "-m", model, "-p", "a", "-n", 40, *SAMPLING]
    text = wick.json(*command)["text"]
    stop = text[20:24]
    command += ["--stop", "[a,b]", "--stop", stop, "--stop", "{}"]
    assert wick.run(*command).stdout == text[: text.index(stop)] + "\n"
    assert wick.json(*command)["finish_reason"] == "stop"
    assert wick.run(*command, "--stop", "").returncode == 2


def test_kv_memory_takes_units_and_warnings_reach_stderr(wick, model):
    def warning(size):
        run = wick.run("generate", "-m", model, "-p", "a", "-n", 1, "--kv-memory", size, *SAMPLING)
        assert run.returncode == 0, run.stderr
        return re.findall("warning: .*context.*", run.stderr)

    assert warning("1048576") == warning("1M") == warning("1 MiB") == warning("1024k") != []
    assert warning("1500000") == warning("1.5MB") != warning("1.5M")
    assert warning("2GiB") == []


def test_text_streams_and_a_closed_pipe_ends_quietly(wick, model):
    command = [wick.binary, "generate", "-m", model, "-p", "a", *SAMPLING]
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        read_until(process.stdout.fileno(), b".")
        process.stdout.close()
        assert process.wait(60) == 0
        assert process.stderr.read() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_failed_write_is_a_failure(wick, model):
    generate = ["generate", "-m", model, "-p", "a", "-n", "2", *SAMPLING]
    for command in (["--help"], ["doctor"], generate, [*generate, "--json"]):
        with open("/dev/full", "w") as full:
            run = subprocess.run([wick.binary, *command], stdout=full, stderr=subprocess.PIPE)
        assert run.returncode == 1
        assert re.fullmatch(b"error: cannot write to standard output: .+\n", run.stderr)


def chat(wick, model, lines, *flags):
    run = wick.run("chat", "-m", model, "-n", 8, "--json", *SAMPLING, *flags, stdin=lines)
    assert run.returncode == 0, run.stderr
    return [json.loads(line) for line in run.stdout.splitlines()], run.stderr


def test_chat_keeps_its_history_and_cache(wick, model):
    lines = "\ufeffhello there\r\n\n  \nand then"
    (first, second), _ = chat(wick, model, lines, "--system", "be")
    prompt = "system:be;user:hello there;assistant:"
    assert (first["prompt_tokens"], first["cached_tokens"]) == (len(prompt), 0)
    assert second["cached_tokens"] >= len(prompt)

    prompt += first["text"] + ";user:and then;assistant:"
    ids = ",".join(str(ALPHABET.index(letter)) for letter in prompt)
    alone = wick.json("generate", "-m", model, "--prompt-ids", ids, "-n", 8, *SAMPLING)
    assert (second["prompt_tokens"], second["text"]) == (len(prompt), alone["text"])

    run = wick.run("chat", "-m", model, "-n", 8, *SAMPLING, "--system", "be", stdin=lines)
    assert run.stdout == f"{first['text']}\n{second['text']}\n"


HI = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("Qwen-Qwen3-0.6B", "<think>\nHm.\n</think>\n\nHello"),
        ("google-gemma-4-E2B-it", "<|channel>thought\nHm.\n<channel|>Hello"),
        (
            "openai-gpt-oss-120b",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
            "<|channel|>final<|message|>Hello",
        ),
    ],
)
def test_reasoning_is_kept_apart_from_the_answer(wick, test_data, tmp_path, name, reply):
    template = template_of(test_data, name)
    special = re.findall(r"<\|?(?:channel|message)\|?>", reply)
    effort = {"reasoning_effort": "high", "enable_thinking": True}
    write_scripted_model(tmp_path, template, reply, HI, special=special, end="<|stop|>", **effort)
    flags = tmp_path, "--reasoning-effort", "high", "--device", "cpu"

    run = wick.run("generate", *flags, "--chat", "-p", "Hi")
    assert run.stdout == "Hello\n" and run.stderr.startswith("Hm.\n\n[prompt")
    with on_a_terminal(wick.binary, "generate", *flags, "--chat", "-p", "Hi") as (terminal, _):
        assert "\x1b[2mH" in read_until(terminal, b"stop]")

    first, second = map(
        json.loads, wick.run("chat", *flags, "--json", stdin="Hi\nHi").stdout.splitlines()
    )
    assert (first["reasoning"], first["content"]) == ("Hm.", "Hello")
    messages = [*HI, {"role": "assistant", "content": "Hello"}, *HI]
    tokenizer = PreTrainedTokenizerFast.from_pretrained(tmp_path)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, **effort)
    assert second["prompt_tokens"] == len(prompt["input_ids"])


def test_chat_survives_a_message_that_does_not_fit(wick, model):
    replies, messages = chat(wick, model, f"a\n{'b' * 100}\nc\n", "--context", 64)
    assert [reply["prompt_tokens"] for reply in replies] == [17, 17 + 8 + 18]
    assert "needs 116 tokens, but the context holds 64" in messages


def test_chat_forgets_many_turns_at_once_when_the_context_is_full(wick, model):
    replies, messages = chat(wick, model, "a\n" * 17, "--context", 300, "--system", "be")
    # The first prompt has 27 tokens, and each turn adds 26. Half of the room for those holds five.
    turns = [*range(11), *range(5, 11)]
    assert [reply["prompt_tokens"] for reply in replies] == [27 + 26 * count for count in turns]
    assert re.findall("the oldest (.*) forgotten", messages) == ["6 turns are"]
    assert all(reply["prompt_tokens"] - reply["cached_tokens"] <= 26 for reply in replies[12:])


def test_chat_survives_a_line_that_is_not_utf8(wick, model):
    command = [wick.binary, "chat", "-m", model, "-n", "3", *SAMPLING]
    run = subprocess.run(command, input=b"caf\xe9\nhi\n", capture_output=True)
    assert (run.returncode, len(run.stdout)) == (0, 4)
    assert b"not UTF-8" in run.stderr


@pytest.mark.parametrize("key", ["Ctrl-C", "Ctrl-D"])
def test_ctrl_c_stops_the_reply_and_at_the_prompt_exits(wick, model, key):
    terminal, line = pty.openpty()
    command = [wick.binary, "chat", "-m", model, *SAMPLING]
    with running(*command, stdin=line, stdout=line, stderr=line) as process:
        os.close(line)
        read_until(terminal, b"> $")
        for _ in range(2):
            os.write(terminal, b"hi\n")
            read_until(terminal, b"hi\r\n.")
            process.send_signal(signal.SIGINT)
            read_until(terminal, b"cancelled.*\n> $")
        if key == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            os.write(terminal, b"\x04")
        assert process.wait(60) == 0
    os.close(terminal)


@contextlib.contextmanager
def on_a_terminal(*command, term="xterm"):
    """The terminal has to be left in the mode that it was found in."""
    terminal, line = pty.openpty()
    mode = termios.tcgetattr(line)
    try:
        streams = {"stdin": line, "stdout": line, "stderr": line}
        env = {**os.environ, "TERM": term, "LC_ALL": "C", "EDITRC": os.devnull}
        with running(*map(str, command), env=env, **streams) as process:
            yield terminal, process
            process.wait(60)
        assert termios.tcgetattr(line) == mode
    finally:
        os.close(terminal)
        os.close(line)


@pytest.mark.parametrize("term", ["xterm", "dumb"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, None])
def test_chat_takes_long_and_corrected_lines_from_a_terminal(wick, model, ending, term):
    command = wick.binary, "chat", "-m", model, "-n", 1, "--json", *SAMPLING
    with on_a_terminal(*command, term=term) as (terminal, process):
        read_until(terminal, b"> $")
        # Ctrl-U, Ctrl-W and Backspace leave "a b". The second line is pasted during the reply.
        os.write(terminal, "wrong\x15a word \x17bé\x7f\n".encode() + b"a" * 6000 + b"\n")
        shown = read_until(terminal, b"(?s)length].*length].*> $")
        first, second = map(int, re.findall(r'"prompt_tokens":(\d+)', shown))
        assert (first, second - first) == (len("user:a b;assistant:"), 6000 + 18)
        process.send_signal(ending) if ending else os.write(terminal, b"\x04")


UP, LEFT, HOME, DELETE, ALT_ENTER = "\x1b[A", "\x1b[D", "\x1b[1~", "\x1b[3~", "\x1b\r"


@pytest.fixture(scope="module")
def parrot(model, tmp_path_factory):
    """Its template refuses every message but the first that `chat` tries, and quotes it."""
    folder = shutil.copytree(model, tmp_path_factory.mktemp("parrot") / "model")
    (folder / "chat_template.jinja").write_text(
        "{% set text = messages[-1].content %}"
        "{{ text if text == 'a' else raise_exception('heard ' ~ text | tojson ~ '!') }}"
    )
    return folder


@pytest.mark.parametrize(
    ("keys", "messages"),
    [
        (f"hllo{LEFT * 3}e\r", ["hello"]),
        (f"xné 好好\x7f{HOME}{DELETE}\r", ["né 好"]),
        (f"wrong{ALT_ENTER}line{LEFT}\x03right\r", ["right"]),
        (f"one\rtwo\r{UP}{UP} more\r", ["one", "two", "one more"]),
        ("apple\rpear\r\x12ppl\x05s\r", ["apple", "pear", "apples"]),
        (f"one{ALT_ENTER}two\r{UP}\r", ["one\ntwo"] * 2),
        ("see \x1b[200~/bye\r\tif x:\r\x1b[201~this\r", ["see /bye\n\tif x:\nthis"]),
        (f"\x1b[200~{LEFT}\x1b[201~\r", [LEFT]),
        ('"""\rone\r\r/clear\r"""\r"""/bye"""\r', ["one\n\n/clear", "/bye"]),
        ('"""\rdropped\r\x04kept\r', ["kept"]),
        ("/etc/hosts is what?\r/unknown\r// why\r", ["/etc/hosts is what?", "// why"]),
    ],
)
def test_the_line_editor(wick, parrot, keys, messages):
    with on_a_terminal(wick.binary, "chat", parrot, *SAMPLING) as (terminal, process):
        assert "\x1b[?2004h" in read_until(terminal, b"> $")
        os.write(terminal, keys.encode() + b"/bye\r")
        shown = read_until(terminal, rb"\x1b\[\?2004l")
        # An error doubles the backslashes of what it quotes.
        heard = re.findall('heard (".*")!', shown.replace("\\\\", "\\"))
        assert list(map(json.loads, heard)) == messages
        assert process.wait(60) == 0


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_chat_has_commands_on_a_terminal(wick, model, term):
    command = wick.binary, "chat", model, "-n", 1, "--json", "--system", "be", *SAMPLING
    with on_a_terminal(*command, term=term) as (terminal, process):
        read_until(terminal, b"> $")
        os.write(terminal, b"a\ra\r/clear\ra\r/help\r/hlep\r")
        shown = read_until(terminal, b"no command /hlep")
        assert re.findall(r'"prompt_tokens":(\d+)', shown) == ["27", "46", "27"]
        assert "Forget the conversation" in shown
        assert ("Alt-Enter" in shown) == (term == "xterm")
        os.write(terminal, b"/bye\r")
        assert process.wait(60) == 0


def test_only_a_second_ctrl_c_leaves_an_empty_prompt(wick, parrot):
    with on_a_terminal(wick.binary, "chat", parrot, *SAMPLING) as (terminal, process):
        read_until(terminal, b"> $")
        os.write(terminal, b"\x03b\r\x03")
        read_until(terminal, b"(?s)Ctrl-C again.*heard.*Ctrl-C again")
        os.write(terminal, b"\x03")
        assert process.wait(60) == 0


def test_ctrl_c_is_a_key_as_soon_as_the_prompt_shows(wick, parrot):
    with on_a_terminal(wick.binary, "chat", parrot, *SAMPLING) as (terminal, _):
        read_until(terminal, b"> $")
        for _ in range(200):
            os.write(terminal, b"\x03")
            read_until(terminal, b"(?s)Ctrl-C again.*> ")
            os.write(terminal, b"/clear\r")
            read_until(terminal, b"(?s)forgotten.*> $")
        os.write(terminal, b"\x04")


def test_piped_lines_are_never_commands(wick, model):
    assert len(chat(wick, model, '/bye\n"""\n/clear\n')[0]) == 3


def test_a_model_with_a_template_hints_at_chat(wick, model, tmp_path):
    base = shutil.copytree(model, tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))

    def hints(folder, *flags):
        command = wick.binary, "generate", folder, "-n", 1, *flags, *SAMPLING
        with on_a_terminal(*command) as (terminal, _):
            return "with --chat" in read_until(terminal, b"length]")

    assert hints(model, "-p", "a")
    assert not hints(model, "-p", "a", "--chat") and not hints(model, "--prompt-ids", 1)
    assert not hints(base, "-p", "a")


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("wick p", "perplexity precompile pull"),
        ("wick chat --to", "--top-k --top-p"),
        ("wick serve --prometheus", ""),
        ("wick chat ac", "acme/one acme/two"),
        ("wick remove acme/t", "acme/two"),
        ("wick generate -p hi -m a", "acme/one acme/two"),
        ("wick generate -p a", ""),
        ("wick transcribe --language de a", "acme/one acme/two"),
        ("wick transcribe acme/one a", ""),
        ("wick transcribe -m acme/one a", ""),
        ("wick completion ", "bash fish zsh"),
        ("wick dance --", ""),
    ],
)
def test_bash_completes(wick, tmp_path, line, offers):
    for folder in "models--acme--one", "models--acme--two", "datasets--acme--three":
        (tmp_path / folder).mkdir()
    script = f"""{wick.run("completion", "bash").stdout}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _wick "$0" && echo "${{COMPREPLY[@]}}"
    """
    command = ["bash", "-c", script, wick.binary, *line.split(" ")]
    output = subprocess.check_output(command, env={"HF_HUB_CACHE": tmp_path}, text=True)
    assert sorted(output.split()) == offers.split()


def test_a_terminal_is_shown_control_characters_and_a_pipe_gets_them(wick, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    pieces = {f"\n\x1b[{i}m\x9b\x7f\x07\té\rx\r": i for i in range(len(ALPHABET))}
    tokenizer = Tokenizer(models.WordLevel(pieces, "?"))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    command = wick.binary, "generate", "-m", folder, "--prompt-ids", "1", "-n", "2", *SAMPLING
    with on_a_terminal(*command) as (terminal, _):
        shown = read_until(terminal, b"length]")
    assert shown.count("m\\u009b\\u007f\\x07\té\\x0dx\r\r\n") == shown.count("\\x1b[") == 2

    piped = subprocess.run(command, capture_output=True).stdout.decode()
    assert piped.count("\x9b\x7f\x07") == piped.count("\x1b[") == 2
    with on_a_terminal(*command, "--json") as (terminal, _):
        assert json.loads(read_until(terminal, b"length]").split("\n")[0])["text"] + "\n" == piped
    with on_a_terminal(wick.binary, "tokenize", "-p", "a", "-m", "/\x9b\udc9b") as (terminal, _):
        assert "/\\u009b\\x9b" in read_until(terminal, b"\n")


@pytest.mark.parametrize(
    ("content", "prompt"), [("\ufeffab\r\n", "ab"), ("ab\n", "ab"), ("a\nb\n\n", "a\nb\n")]
)
def test_only_generate_drops_what_an_editor_adds(wick, model, tmp_path, content, prompt):
    folder, letters = shutil.copytree(model, tmp_path / "model"), "ab\r\n\ufeff"
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    tokenizer.save(str(folder / "tokenizer.json"))
    (tmp_path / "prompt").write_bytes(content.encode())
    flags = "-m", folder, "--prompt-file", tmp_path / "prompt"
    assert wick.json("generate", *flags, "-n", 1, *SAMPLING)["prompt_tokens"] == len(prompt)
    assert wick.json("tokenize", *flags)["ids"] == list(map(letters.index, content))


def test_bench_takes_a_bare_config(wick, model):
    command = ["bench", "-m", model / "config.json", "--prompt-tokens", 8, "--new-tokens", 4]
    figures = wick.json(*command, "--batch", 2, "--repeats", 1)
    assert figures["prefill_tokens_per_s"] * figures["prefill_ms"] == pytest.approx(16 * 1000)
    assert figures["decode_tokens_per_s"] > 0 and figures["bandwidth_share"] > 0
    assert re.search(r"^decode .* tokens/s$", wick.run(*command).stdout, re.MULTILINE)


def test_doctor(wick):
    report, text = wick.json("doctor"), wick.run("doctor").stdout
    assert report["cpu"]["instruction_set"] in report["cpu"]["supported"]
    assert report["cpu"]["instruction_set"] in text
    assert report["cuda"]["available"] or report["cuda"]["problem"] in text
    for library in report["cuda"]["libraries"]:
        assert library["name"] in text and (library["path"] or library["problem"]) in text


def test_the_example_prints_what_the_command_does(wick, model):
    example = wick.binary.with_name("generate_example")
    if not example.exists():
        pytest.skip("the examples are not built")
    run = subprocess.run([example, model, "hi"], capture_output=True, text=True, check=True)
    assert run.stdout == wick.run("generate", "-m", model, "--chat", "-p", "hi", "-n", 100).stdout
