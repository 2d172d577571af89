"""The random ops follow their distributions and their seed, on every device."""

import pytest
import torch
import wick
from op_trials import to_torch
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
