"""The random ops follow their distributions and their seed, on every device."""

import pytest
import torch
import wick
from op_trials import to_torch
from python_support import needs_fork, run_quietly
from scipy import stats
from test_ops import DEVICES

COUNT = 20000
# The seeds are fixed, so a test that passes once always does.
LEAST_P = 1e-3


@pytest.fixture(params=DEVICES)
def device(request):
    wick.manual_seed(7)
    return request.param


def fits(draws, shares):
    counts = to_torch(draws).flatten().bincount(minlength=len(shares)).double()
    shares = torch.tensor(shares, dtype=torch.float64)
    assert not counts[shares == 0].any()
    expected = shares[shares > 0] / shares.sum() * counts.sum()
    return stats.chisquare(counts[shares > 0], expected).pvalue > LEAST_P


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_rand_and_randn(device, dtype):
    like = {"dtype": getattr(wick, dtype), "device": device}
    uniform = to_torch(wick.rand(COUNT, **like)).double()
    assert uniform.min() >= 0 and uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > LEAST_P
    assert stats.kstest(to_torch(wick.randn(COUNT, **like)).double(), "norm").pvalue > LEAST_P


def test_integers(device):
    assert fits(wick.randint(-3, 4, (COUNT,), device=device) + 3, [1] * 7)
    order = to_torch(wick.randperm(COUNT, device=device))
    assert torch.equal(order.sort().values, torch.arange(COUNT))
    assert stats.spearmanr(order, torch.arange(COUNT)).pvalue > LEAST_P


def test_multinomial(device):
    shares = [0.0, 1.0, 2.0, 0.0, 5.0, 0.0]
    weights = wick.tensor(shares, device=device)
    assert fits(wick.multinomial(weights, COUNT, replacement=True), shares)
    pairs = wick.multinomial(weights.expand(COUNT, 6), 2)
    assert fits(pairs[:, 0], shares)
    assert (pairs[:, 0] != pairs[:, 1]).all().item()
    with pytest.raises(RuntimeError, match="weights must be finite, 0 or more"):
        wick.multinomial(-weights, 1)


def test_dropout(device):
    x = wick.ones(COUNT, device=device, requires_grad=True)
    y = wick.nn.functional.dropout(x, 0.75)
    y.sum().backward()
    assert fits(y.to(wick.int64), [3, 0, 0, 0, 1])
    assert torch.equal(to_torch(x.grad), to_torch(y))


def test_a_seed_gives_the_same_on_every_device(device):
    def draws(on):
        wick.manual_seed(1)
        return [
            to_torch(make(99, device=on))
            for make in (wick.rand, wick.randn, wick.randperm, wick.rand)
        ]

    first, again = draws("cpu"), draws(device)
    torch.testing.assert_close(first, again)
    assert not torch.equal(first[0], first[3])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(
    "code",
    [
        "t.rand(COUNT, **like)",
        "t.empty(COUNT, **like).uniform_(-1, 1)",
        "t.empty(COUNT, **like).uniform_(-0.03, 0.01)",
        "t.empty(COUNT, **like).normal_(1, 3)",
    ],
)
def test_sixteen_bit_values_are_those_of_f32_rounded_once(device, dtype, code):
    def draw(kind):
        wick.manual_seed(0)
        like = {"dtype": getattr(wick, kind), "device": device}
        return to_torch(eval(code, {"t": wick, "COUNT": COUNT, "like": like}))

    found, wide = draw(dtype), draw("float32")
    expected = wide.to(found.dtype)
    if "normal_" not in code:
        end = 0.01 if "0.01" in code else 1
        expected = expected.where(expected.double() < end, expected[expected.double() < end].max())
    assert torch.equal(found, expected)


def test_integers_in_a_float_dtype_stay_below_their_end(device):
    assert wick.randint(1000, (COUNT,), dtype=wick.bfloat16, device=device).max().item() == 996


@needs_fork
def test_processes_and_their_children_draw_alike_only_from_a_seed():
    code = """import os, wick
def show():
    print(wick.randint(2**50, ()).item(), flush=True)
def show_in_two_children():
    for _ in range(2):
        if os.fork() == 0:
            show()
            os._exit(0)
        os.wait()
show()
wick.set_rng_state(wick.get_rng_state())
show_in_two_children()
wick.manual_seed(0)
show_in_two_children()"""
    first, second = run_quietly(code).split(), run_quietly(code).split()
    assert len({*first[:3], *second[:3]}) == 6
    assert len({*first[3:], *second[3:]}) == 1


def test_an_unseeded_stream_resumes_only_on_the_rank_that_saved_it(tmp_path):
    code = f"""import os, wick
model, path = wick.nn.Linear(1, 1), {str(tmp_path / "run")!r}
optimizer = wick.optim.SGD(model.parameters())
wick.save_checkpoint(path, model, optimizer)
print(wick.randint(2**50, ()).item())
for rank in "01":
    os.environ.update(WORLD_SIZE="2", RANK=rank)
    wick.load_checkpoint(path, model, optimizer)
    print(wick.randint(2**50, ()).item())"""
    unbroken, first, second = run_quietly(code).split()
    assert unbroken == first != second
