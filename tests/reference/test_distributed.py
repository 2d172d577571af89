"""Several ranks beside one process and transformers: on the CPU under mpirun, and on one GPU."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT
from decoders import (
    FAMILIES,
    GROUPED,
    change_weights,
    distance,
    generate,
    load,
    logprobs,
    random_prompt,
    write_model,
)
from families import ARCHITECTURES, UNLIKE
from learning import losses_in
from python_support import needs_gpu
from serving import eventually, serve
from wick_binary import Wick

PROMPT = random_prompt(70)
# Its MLP has 3 blocks of 256, and a rank's heads end within one.
WIDE = {**GROUPED, "hidden_size": 256, "intermediate_size": 768}
PLUGIN = Wick.binary.parents[1] / "lib/libwick_mpi.so"
HAS_MPI = shutil.which("mpirun") and PLUGIN.exists()
needs_mpi = pytest.mark.skipif(not HAS_MPI, reason="MPI is not installed")
every_engine = pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=needs_mpi), pytest.param("cuda:0", marks=needs_gpu)]
)


def mpirun(count):
    """On this machine alone."""
    settings = {"btl": "self,vader", "pml": "ob1", "oob_tcp_if_include": "lo", "plm": "isolated"}
    flags = [word for name, value in settings.items() for word in ("--mca", name, value)]
    return ["mpirun", "--allow-run-as-root", "--oversubscribe", *flags, "-n", str(count)]


class Ranks(Wick):
    def __init__(self, device, count):
        self.launcher = mpirun(count) if device == "cpu" else []
        self.flags = ["--device", device, "--tensor-parallel", str(count)]

    def run(self, *args, **options):
        return super().run(*args, *self.flags, **options)


def by_hand(count, **more):
    """Each rank's variables, as torchrun would set them."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"WORLD_SIZE": str(count), "MASTER_PORT": str(free.getsockname()[1]), **more}
    return [os.environ | shared | {"RANK": str(rank)} for rank in range(count)]


def run_program(device, count, *command):
    """What each rank printed."""
    capture = {"capture_output": True, "errors": "replace", "timeout": 300}
    if device == "cpu":
        return [subprocess.run([*mpirun(count), *command], **capture)]
    with ThreadPoolExecutor(count) as pool:
        return list(
            pool.map(lambda env: subprocess.run(command, env=env, **capture), by_hand(count))
        )


def processes_of(model):
    """By their ranks."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            words = (folder / "cmdline").read_text().split("\0")
            env = dict(
                each.partition("=")[::2] for each in (folder / "environ").read_text().split("\0")
            )
        except (OSError, UnicodeError):
            continue
        if words[0] == str(Wick.binary) and str(model) in words:
            found[int(env.get("OMPI_COMM_WORLD_RANK", env.get("RANK", 0)))] = int(folder.name)
    return found


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", GROUPED)


@every_engine
@pytest.mark.parametrize(
    ("family", "count"),
    [("llama", 2), ("llama", 4), *zip(FAMILIES, [2, 4] * 4, strict=True)]
    + [(family, 2) for family in [*UNLIKE, "qwen4_moe", "glm_moe_dsa"]],
)
def test_ranks_give_the_log_probabilities_of_one_process(wick, tmp_path, device, family, count):
    biased = {"attention_bias": True, "mlp_bias": True}
    model = write_model(tmp_path, (FAMILIES | ARCHITECTURES).get(family, biased))
    alone = generate(wick, model, PROMPT, "--device", device)
    reply = generate(Ranks(device, count), model, PROMPT)
    assert reply["tokens"] == alone["tokens"]
    assert distance(reply["logprobs"], alone["logprobs"]) < 1e-3
    assert distance(reply["logprobs"], logprobs(load(model), PROMPT, reply["tokens"])) < 1e-3


def test_every_rank_keeps_its_cache_in_8_bits(wick, tmp_path):
    model = write_model(tmp_path, WIDE)
    flags = ["--dtype", "f32", "--kv-dtype", "fp8"]
    settings = {"temperature": 0, "count": 8}
    alone = generate(wick, model, PROMPT, *flags, "--device", "cpu", **settings)
    reply = generate(Ranks("cpu", 2), model, PROMPT, *flags, **settings)
    rounding = distance(alone["logprobs"], logprobs(load(model), PROMPT, alone["tokens"]))
    assert reply["tokens"] == alone["tokens"]
    assert distance(reply["logprobs"], alone["logprobs"]) < rounding / 10


@every_engine
@pytest.mark.parametrize(("kind", "count"), [("q8_0", 2), ("q8_0", 4), ("q4_k_m", 2), ("f16", 2)])
@pytest.mark.parametrize("is_stored", [False, True], ids=["on_loading", "gguf"])
def test_quantized_weights_are_cut_between_blocks(wick, tmp_path, device, kind, count, is_stored):
    """The shards hold the very same values. Only the rounding of activations can differ, and that
    is well within what quantizing the weights does to one process."""
    folder = model = write_model(tmp_path / "model", WIDE)
    flags = ["--quant", kind]
    if is_stored:
        model, flags = tmp_path / "model.gguf", []
        wick.json("quantize", "-m", folder, "--type", kind, "-o", model)
    flags += ["--dtype", "f32"]
    alone = generate(wick, model, PROMPT, *flags, "--device", device, temperature=0, count=8)
    reply = generate(Ranks(device, count), model, PROMPT, *flags, temperature=0, count=8)
    rounding = distance(alone["logprobs"], logprobs(load(folder), PROMPT, alone["tokens"]))
    assert reply["tokens"] == alone["tokens"]
    assert distance(reply["logprobs"], alone["logprobs"]) < max(min(rounding, 0.05), 1e-3)


@every_engine
def test_each_rank_holds_its_share(wick, tmp_path, device):
    sizes = {"hidden_size": 512, "intermediate_size": 2816, "vocab_size": 4001}
    config = write_model(tmp_path, GROUPED | sizes) / "config.json"
    for flags in [], ["--quant", "q4_k_m"]:
        command = (
            "bench",
            "-m",
            config,
            "--prompt-tokens",
            9,
            "--new-tokens",
            3,
            "--batch",
            2,
            *flags,
        )
        (whole,) = wick.json(*command, "--device", device)["weight_bytes_by_rank"]
        shares = Ranks(device, 2).json(*command)["weight_bytes_by_rank"]
        assert len(shares) == 2 and max(shares) <= 0.55 * whole <= 0.55 * sum(shares)


@needs_mpi
def test_ranks_chat(wick):
    command = "chat", "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-n", 6, "--temperature", 0
    turns = "Name a colour.\nAnd another?\n"
    alone = wick.run(*command, "--device", "cpu", stdin=turns)
    assert Ranks("cpu", 3).run(*command, stdin=turns).stdout == alone.stdout != ""


@every_engine
def test_ranks_serve_many_clients(model, device):
    ranks, reference = Ranks(device, 2), load(model)
    with serve(model, *ranks.flags, launcher=ranks.launcher) as server:

        def complete(length):
            prompt = (PROMPT * 3)[:length]
            request = {"prompt": prompt, "max_tokens": 20, "temperature": 1, "logprobs": 0}
            return prompt, server.post("/v1/completions", request | {"seed": length}).json()

        with ThreadPoolExecutor(12) as pool:
            replies = list(pool.map(complete, range(5, 200, 8)))
        os.kill(processes_of(model)[0], signal.SIGTERM)
        assert server.process.wait(60) == 0
    assert not processes_of(model)
    for prompt, reply in replies:
        found = reply["choices"][0]["logprobs"]
        tokens = [int(token.removeprefix("token_id:")) for token in found["tokens"]]
        assert distance(found["token_logprobs"], logprobs(reference, prompt, tokens)) < 1e-3


@every_engine
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "has died"), (signal.SIGSTOP, "has been silent for 4 s")]
)
def test_the_others_end_when_a_rank_does(model, device, victim, number, cause):
    ranks = Ranks(device, 2)
    # mpirun would end them by itself, before they could say why.
    launcher = [*ranks.launcher, "sh", "-c", '"$@"; sleep 1', "-"] if ranks.launcher else []
    with serve(model, *ranks.flags, launcher=launcher, env={"WICK_RANK_TIMEOUT": "4"}) as server:
        pids = processes_of(model)
        with server.begin("/v1/completions", {"prompt": PROMPT, "max_tokens": 4000}):
            time.sleep(0.05)
            os.kill(pids[victim], number)
            eventually(lambda: 1 - victim not in processes_of(model))
        eventually(lambda: "error: " in server.log())
        assert f"error: rank {victim} {cause}" in server.log()
        for pid in processes_of(model).values():
            assert number == signal.SIGSTOP and (launcher or victim == 0)
            os.kill(pid, signal.SIGKILL)
        server.process.wait(60)


@pytest.mark.parametrize(
    ("present", "cause"),
    [([0, 2], "rank 1 did not arrive at 127.0.0.1:"), ([1], "rank 0 did not answer")],
)
def test_a_rank_that_never_arrives(wick, model, present, cause):
    variables = by_hand(3, WICK_RANK_TIMEOUT="2")
    command = "generate", "-m", model, "--prompt-ids", 1, "--tensor-parallel", 3
    with ThreadPoolExecutor() as pool:
        errors = pool.map(lambda rank: wick.error(*command, env=variables[rank]), present)
    assert all(cause in error and "within 2 s" in error for error in errors)


@needs_mpi
def test_ranks_with_different_weights_are_refused(model, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    norm = "model.norm.weight"
    change_weights(other, lambda tensors: tensors | {norm: 2 * tensors[norm]})
    first = Wick.binary, "generate", "--prompt-ids", "1", *Ranks("cpu", 2).flags, "-m"
    for second in [other], [model, "--quant", "q8_0"]:
        command = *mpirun(1), *first, model, ":", "-n", "1", *first, *second
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert result.returncode and "has another model or quantization" in result.stderr


@needs_gpu
def test_sixteen_bit_ranks_stay_as_near_as_one_process(wick, model):
    def error(runner, *flags):
        reply = generate(runner, model, PROMPT, "--dtype", "bf16", *flags, count=100)
        return distance(reply["logprobs"], logprobs(load(model), PROMPT, reply["tokens"]), 0.9)

    assert error(Ranks("cuda:0", 2)) < 2 * error(wick, "--device", "cuda")


def test_the_rendezvous_listens_on_loopback(model):
    env = by_hand(2)[0]
    command = [Wick.binary, "chat", "-m", model, "--tensor-parallel", "2"]
    port = f":{int(env['MASTER_PORT']):04X}"

    def listeners():
        rows = [row.split() for each in Path("/proc/net").glob("tcp*") for row in each.open()]
        return [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"]

    with subprocess.Popen(command, env=env) as process:
        try:
            eventually(listeners)
            assert listeners() == [f"0100007F{port}"]
        finally:
            process.kill()


def two_free_ports():
    """The first of two neighbours, below those that the system hands to clients."""
    for port in range(19000, 20000, 2):
        with contextlib.suppress(OSError):
            for each in (port, port + 1):
                socket.create_server(("127.0.0.1", each)).close()
            return port
    pytest.fail("no two ports are free")


def test_torchrun_starts_ranks(model):
    """They meet, and find that they have no engine for the CPU."""
    port = two_free_ports()
    torchrun = sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=2"
    command = Wick.binary, "chat", "-m", model, *Ranks("cpu", 2).flags
    where = "--master-addr=127.0.0.1", f"--master-port={port}"
    result = subprocess.run(
        [*torchrun, *where, *command], capture_output=True, text=True, timeout=120
    )
    assert "start them with `mpirun -n 2`" in result.stderr, result.stderr


def test_wrong_counts_and_variables_are_named(wick, model):
    def error(count, *flags, **env):
        return wick.error("chat", "-m", model, "--tensor-parallel", count, *flags, env=env)

    assert "3 ranks, as it has 4 heads and 2 KV heads; these counts would work: 1, 2, 4" in error(3)
    assert "mpirun -n 2" in error(2, "--device", "cpu")
    assert 'RANK must be a number from 0 to 1, but is "2"' in error(2, WORLD_SIZE="2", RANK="2")
    assert "WORLD_SIZE is set, so RANK has to be too" in error(2, WORLD_SIZE="2")
    result = wick.run("chat", "-m", model, "--tensor-parallel", 2, env=by_hand(4)[0])
    assert result.returncode == 2 and "but 4 ranks were started" in result.stderr


@needs_mpi
def test_too_few_blocks_and_a_missing_plugin_are_named(tmp_path):
    command = "generate", "-m", write_model(tmp_path, WIDE), "--prompt-ids", 1
    error = Ranks("cpu", 4).error(*command, "--quant", "q4_k_m")
    assert "MLPs of only 3 blocks; these counts would work: 1, 2\n" in error
    assert "Install MPI" in Ranks("cpu", 2).error(*command, env={"WICK_MPI_PLUGIN": "/none.so"})


def test_ranks_that_wick_started_end_with_it(wick, model, fakes, fake_nvrtc):
    """The fake driver has one GPU, which can run nothing."""
    fakes("driver", "libcuda.so.1")
    command = "generate", "-m", model, "--prompt-ids", 1, "--tensor-parallel", 2
    assert "the driver shows 1" in wick.error(*command, "--device", "cuda")
    error = wick.error(*command, "--device", "cuda:7")
    assert error.count("error: ") == 1 and "failed: cuda: there is no GPU 7" in error
    assert not processes_of(model)


@every_engine
def test_two_ranks_train_as_one_does(tmp_path, device):
    (tmp_path / "text").write_bytes((ROOT / "LICENSE").read_bytes())
    program = Wick.binary.with_name("gpt_example"), device, tmp_path / "text"
    alone = subprocess.check_output([*program, tmp_path / "alone", "50", "0"], errors="replace")
    results = run_program(device, 2, *program, tmp_path / "both", "50", "0")
    assert not any(result.returncode for result in results), results
    found, expected = losses_in(results[0].stdout), losses_in(alone)
    assert len(found) == 50 and distance(found, expected) < 1e-3 and found[-1] < 0.7 * found[0]


COLLECTIVES = """
import json, sys, wick
group = wick.ProcessGroup(sys.argv[1])
rank, found = group.rank, {}
for dtype in wick.float16, wick.bfloat16, wick.float32, wick.float64, wick.int32, wick.int64:
    x = (wick.arange(4, device=group.device) + 10 * rank).view(2, 2).to(dtype).T
    group.all_reduce(x)
    found[str(dtype)] = x.tolist()
x = wick.tensor([rank == 0, True], device=group.device)
found["gathered"] = group.all_gather(x).tolist()
group.broadcast(x, root=1)
found["broadcast"] = x.tolist()
try:
    group.average_gradients(wick.nn.Linear(2, 2, device=group.device).parameters())
except wick.Error as error:
    found["unseeded"] = str(error)
sizes = 9_000_000, 2, 1
large, tied, partly = (wick.ones(n, device=group.device).requires_grad_() for n in sizes)
((large.sum() + tied.sum()) * (rank + 1) + (partly.sum() if rank else 0)).backward()
group.average_gradients(iter([tied, large, tied, partly]))
means = large.grad.min(), large.grad.max(), tied.grad[0], partly.grad
found["gradients"] = [mean.item() for mean in means]
if rank == 0:
    try:
        group.average_gradients([tied])
    except wick.Error as error:
        print(json.dumps(found | {"error": str(error)}), flush=True)
"""


@every_engine
def test_the_collectives(device, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Wick.binary.parents[1] / "python"))
    monkeypatch.setenv("WICK_MPI_PLUGIN", str(PLUGIN))
    result = run_program(device, 2, sys.executable, "-c", COLLECTIVES, device)[0]
    assert result.stdout, result.stderr
    found = json.loads(result.stdout)
    assert found.pop("gathered") == [[True, True], [False, True]]
    assert found.pop("broadcast") == [False, True]
    assert "the ranks' parameters differ" in found.pop("unseeded")
    assert found.pop("gradients") == [1.5, 1.5, 1.5, 0.5]
    assert found.pop("error") == "rank 1 left while the others still needed it"
    assert list(found.values()) == [[[10, 14], [12, 16]]] * 6
