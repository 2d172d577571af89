"""x[key] and x[key] = value do what they do in PyTorch."""

import math
import random

import numpy as np
import pytest
import torch
import wick
from python_support import assert_same, assert_same_gradients, every_device, to_wick


def random_entry(draw, sizes, count):
    """An entry for the first of `sizes`, and how many dimensions it takes. Picks never repeat."""
    size = sizes[0]
    bound = lambda: draw.choice([None, draw.randint(-6, 6)])  # noqa: E731
    kind = draw.choice(["int", "slice", "slice", "none", "indices", "indices", "mask"])
    if kind == "none":
        return None, 0
    if kind == "int" and size > 0:
        index = draw.randrange(-size, size)
        return draw.choice([index, np.int64(index), torch.tensor(index)]), 1
    if kind == "indices" and size >= count:
        picks = [i - draw.choice([0, size]) for i in draw.sample(range(size), count)]
        forms = [picks, torch.tensor(picks).long(), torch.tensor(picks).int().view(count, 1)]
        return draw.choice(forms), 1
    if kind == "mask" and math.prod(shape := sizes[: draw.randint(1, 2)]) >= count:
        return (torch.randperm(math.prod(shape)) < count).view(shape), len(shape)
    return slice(bound(), bound(), draw.choice([None, 1, 2, 3])), 1


def random_case(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    shape = [draw.choice([0, 1, 2, 3, 3, 4, 4, 5, 5, 5]) for _ in range(draw.randint(0, 4))]
    count, key, left = draw.choice([0, 1, 2, 2, 3]), [], shape
    while left and len(key) < 4 and draw.random() < 0.9:
        if not any(entry is ... for entry in key) and draw.random() < 0.15:
            key.append(...)
            left = left[draw.randint(0, len(left)) :]
            continue
        entry, taken = random_entry(draw, left, count)
        key.append(entry)
        left = left[taken:]
    if any(entry is ... for entry in key):
        key += [slice(None)] * len(left)
    return torch.randn(shape), tuple(key)


def key_for(library, key, device):
    return key if library is torch else tuple(to_wick(entry, device) for entry in key)


@every_device
def test_reading_and_its_gradient(device):
    for seed in range(600):
        x, key = random_case(seed)
        read = lambda library, x, key=key: x[key_for(library, key, device)]  # noqa: E731
        assert_same_gradients(read, [x.requires_grad_()], device)


@every_device
def test_writing(device):
    for seed in range(600):
        x, key = random_case(seed)
        # The target is a strided view, and all of its base is compared.
        base = torch.stack([x, x], -1).permute(*reversed(range(x.ndim + 1))).contiguous()
        ours = to_wick(base, device)
        shape = x[key].shape
        value = [7, torch.randn(shape), torch.randn(shape[-1:]), torch.randn(1, *shape)][seed % 4]
        ours.T[..., 1][key_for(wick, key, device)] = to_wick(value, device)
        base.permute(*reversed(range(x.ndim + 1)))[..., 1][key] = value
        assert_same(ours, base, (seed, key))


@every_device
@pytest.mark.parametrize(
    "key",
    [
        [1, 1, 1],
        ([[0], [0]], [2, 2]),
        True,
        (0, False),
        np.array([2, 0]),
        [],
        (..., [True, False, True, True]),
    ],
    ids=str,
)
def test_repeats_and_rarer_keys(device, key):
    assert_same_gradients(lambda _, x: x[key], [torch.randn(3, 4, requires_grad=True)], device)


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
@pytest.mark.parametrize(
    "key",
    [
        "[i, i + 1]",
        "[i[0], i[1]]",
        "[i[:1], i[1:]]",
        "[0, i]",
        "[[0, 1], [1, 2]]",
        "[..., 1]",
        "[i[:1]] * 32",
        "slice(None), [i[:1], i[1:]]",
        "np.array([[0, 1], [1, 2]], np.int16)",
    ],
)
def test_a_short_list_of_more_than_numbers_is_a_tuple(key):
    def read_and_write(t):
        x, entries = t.arange(12).view(3, 4), eval(key, {"i": t.arange(2), "np": np})
        found = x[entries].tolist()
        x[entries] = -1
        return found, x.tolist()

    assert read_and_write(wick) == read_and_write(torch)


@every_device
def test_everyday_assignments(device):
    def change(x):
        x[x < 0] = 0
        x[1:] = x[:-1].clone()
        x[0] += 2
        x[:, [0, 2]] *= 3
        x[[1, 2]] = x[[2, 1]]
        return x

    x = torch.randn(4, 3)
    assert_same(change(to_wick(x, device)), change(x))


def test_a_value_may_be_a_list_or_overlap():
    x = wick.arange(5)
    x[1:] = x[:-1]
    x[[1, 0]] = x[1:3]
    x[-2:] = [8, 9]
    assert x.tolist() == [1, 0, 1, 8, 9]


def test_slices_are_views_and_picks_are_copies():
    x = wick.zeros(3, 3)
    x[1, ::2].fill_(1)
    x[[0]].fill_(2)
    assert x.tolist() == [[0, 0, 0], [1, 0, 1], [0, 0, 0]]


@every_device
@pytest.mark.parametrize(
    "key",
    [3, -4, (0, 0, 0), [0, 3], ([0], [-5]), ([0, 1], [0, 1, 2]), [True], 1.5, "a", [0.5], 2**70],
    ids=str,
)
def test_bad_indices(device, key):
    x = wick.zeros(3, 4, device=device)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1
    assert not x.any()


def test_bad_steps_and_values():
    x = wick.zeros(3)
    with pytest.raises(ValueError, match="flip"):
        x[::-1]
    with pytest.raises(wick.Error, match="setitem: the value"):
        x[[0, 1]] = wick.ones(3)


def test_a_leaf_is_assigned_to_only_unrecorded():
    x = wick.ones(3, requires_grad=True)
    with pytest.raises(wick.Error, match="setitem: .* requires a gradient"):
        x[[0]] = 0
    with wick.no_grad():
        x[0] = 5
    assert x.tolist() == [5, 1, 1]


def test_assignment_is_noticed_by_backward():
    x, weights = wick.ones(3, requires_grad=True), wick.ones(3)
    y = (x * weights).sum()
    weights[[1]] = 2
    with pytest.raises(wick.Error, match="changed in place"):
        y.backward()


@every_device
@pytest.mark.parametrize("bad", [3, -4])
def test_a_tensor_of_indices_out_of_range_is_an_error_by_the_next_read(device, bad):
    x = wick.ones(5, 3, device=device)
    rows, columns = wick.tensor([0, 1], device=device), wick.tensor([0, bad], device=device)
    message = f"{bad} is out of range for a .*size.* 3"
    with pytest.raises(IndexError, match=message):
        x[rows, columns].tolist()
    with pytest.raises(IndexError, match=message):
        x[rows.flip(0), columns] = 1
        x.tolist()
    assert x.sum().item() == 15


def test_a_number_beyond_f16_is_assigned_as_infinity():
    for key in (0, [0], slice(1), np.array([True, False])):
        found, expected = wick.ones(2, dtype=wick.half), torch.ones(2, dtype=torch.half)
        found[key] = expected[key] = -1e9
        assert_same(found, expected, key)
