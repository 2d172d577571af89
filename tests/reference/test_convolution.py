"""Convolutions, pooling, resizing and the norms of images against PyTorch, on random cases.

PyTorch computes on the CPU, in float64, from the same rounded inputs.
"""

import inspect
import math
import random
from dataclasses import dataclass, field

import pytest
import torch
import wick
import wick.nn.functional as F

# Of the largest finite value in a result. One rounding to 16 bits is half of its tolerance.
TOLERANCES = {"float64": 1e-12, "float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}
CASES = 40


@dataclass
class Case:
    # None is an argument that is left out.
    shapes: dict
    options: dict = field(default_factory=dict)
    # How many roundings to the dtype may add up.
    roundings: int = 1


def sizes(rng, sides, low, high):
    return tuple(rng.randint(low, high) for _ in range(sides))


def batch(rng, may_be_single=True):
    return rng.choice([(0,), (1,), (2,), (3,), (2,), () if may_be_single else (1,)])


def convolution(rng, sides, transposed=False):
    groups = rng.choice([1, 1, 2, 3])
    inputs, outputs = (rng.choice([1, 2, 3, 5, 17, 50]) for _ in range(2))
    kernel, stride, dilation = (sizes(rng, sides, 1, high) for high in (4, 3, 3))
    padding = sizes(rng, sides, 0, 3)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    if transposed:
        weight = (groups * inputs, outputs, *kernel)
        options["output_padding"] = tuple(map(rng.randrange, map(max, stride, dilation)))
        least = [2 * p + 1 for p in padding]
    else:
        weight = (groups * outputs, inputs, *kernel)
        least = [max(span - 2 * p, 1) for span, p in zip(spans, padding, strict=True)]
        if rng.random() < 0.2:
            options |= {"stride": 1, "padding": rng.choice(["same", "valid"])}
            least = spans
    image = [n + rng.randrange(300 if sides == 1 else 14) for n in least]
    shapes = {
        "input": (*batch(rng), groups * inputs, *image),
        "weight": weight,
        "bias": rng.choice([None, (groups * outputs,)]),
    }
    # cuDNN's sum is rounded before the bias is added.
    return Case(shapes, options, roundings=2)


def pooling(rng, sides, is_max):
    kernel = sizes(rng, sides, 1, 5)
    dilation = sizes(rng, sides, 1, 3 if is_max else 1)
    options = {
        "kernel_size": kernel,
        "stride": rng.choice([None, sizes(rng, sides, 1, 4)]),
        "padding": tuple(rng.randint(0, k // 2) for k in kernel),
        "ceil_mode": rng.random() < 0.5,
    }
    options |= {"dilation": dilation} if is_max else {"count_include_pad": rng.random() < 0.5}
    image = [(k - 1) * d + rng.randint(1, 12) for k, d in zip(kernel, dilation, strict=True)]
    return Case({"input": (*batch(rng), rng.randint(1, 4), *image)}, options)


def adaptive_pooling(rng):
    size = rng.choice([1, 3, sizes(rng, 2, 1, 9), (None, 2)])
    return Case({"input": (*batch(rng), 3, *sizes(rng, 2, 1, 14))}, {"output_size": size})


def resizing(rng):
    sides = rng.choice([1, 2, 2])
    options = {"mode": rng.choice(["nearest", "linear" if sides == 1 else "bilinear"])}
    if options["mode"] != "nearest":
        options["align_corners"] = rng.random() < 0.5
    if rng.random() < 0.5:
        options["size"] = rng.choice([sizes(rng, sides, 1, 30), rng.randint(1, 30)])
    else:
        factors = tuple(rng.choice([0.5, 0.7, 1.5, 2, 2.6, 3]) for _ in range(sides))
        options["scale_factor"] = rng.choice([factors, factors[0]])
        options["recompute_scale_factor"] = rng.choice([None, True])
    shape = (*batch(rng, False), 2, *sizes(rng, sides, 2, 13))
    return Case({"input": shape}, options, roundings=2)


def channel_norm(rng, channels):
    shape = (rng.choice([0, 3, 4, 5]), channels, *sizes(rng, rng.randint(0, 3), 2, 7))
    parameter = [None, (channels,), (channels,)]
    return {"input": shape, "weight": rng.choice(parameter), "bias": rng.choice(parameter)}


def group_norm(rng):
    groups = rng.randint(1, 4)
    shapes = channel_norm(rng, groups * rng.randint(4, 6))
    if shapes["weight"] is None:
        shapes["bias"] = None  # PyTorch has no gradient for a bias alone.
    return Case(shapes, {"num_groups": groups, "eps": rng.choice([1e-5, 0.1])})


def batch_norm(rng):
    channels = rng.randint(1, 6)
    training = rng.random() < 0.7
    running = None if training and rng.random() < 0.3 else (channels,)
    shapes = channel_norm(rng, channels) | {"running_mean": running, "running_var": running}
    return Case(shapes, {"training": training, "momentum": rng.choice([0.1, 0.7]), "eps": 0.01})


OPS = {
    "conv1d": lambda rng: convolution(rng, 1),
    "conv2d": lambda rng: convolution(rng, 2),
    "conv_transpose1d": lambda rng: convolution(rng, 1, transposed=True),
    "conv_transpose2d": lambda rng: convolution(rng, 2, transposed=True),
    "max_pool1d": lambda rng: pooling(rng, 1, is_max=True),
    "max_pool2d": lambda rng: pooling(rng, 2, is_max=True),
    "avg_pool1d": lambda rng: pooling(rng, 1, is_max=False),
    "avg_pool2d": lambda rng: pooling(rng, 2, is_max=False),
    "adaptive_avg_pool2d": adaptive_pooling,
    "interpolate": resizing,
    "group_norm": group_norm,
    "batch_norm": batch_norm,
}


@pytest.fixture(params=["cpu", "cuda", "cuda-without-cudnn"])
def device(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    if not wick.cuda.is_available():
        pytest.skip("no NVIDIA GPU")
    monkeypatch.setenv("WICK_CUDA_NO_CUDNN", str(int(request.param != "cuda")))
    return "cuda"


def to_wick(values, dtype, device, rng):
    """The same values, often permuted in memory, with gaps, or at an odd address."""
    x = wick.tensor(values.numpy()).to(getattr(wick, dtype)).to(device)
    layout = rng.choice(["dense", "dense", "reversed", "gaps", "offset"])
    if layout == "reversed":
        dims = list(reversed(range(x.ndim)))
        return x.permute(dims).contiguous().permute(dims)
    if layout == "gaps":
        return wick.stack([x, x], -1)[..., 1]
    if layout == "offset" and x.numel() > 0:
        return wick.cat([x.flatten()[:1], x.flatten()])[1:].view(x.shape)
    return x


def assert_close(ours, expected, tolerance, what):
    actual = torch.tensor(ours.detach().to("cpu").to(wick.float64).numpy())
    finite = expected.detach().nan_to_num(0, 0, 0).abs()
    atol = tolerance * max(float(finite.max()) if finite.numel() else 0, 1)
    torch.testing.assert_close(
        actual, expected.detach(), rtol=0, atol=atol, equal_nan=True, msg=lambda m: f"{what}: {m}"
    )


def compare(name, case, dtype, device, rng, specials=()):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))

    def draw(shape):
        values = torch.randn(shape, generator=generator, dtype=torch.float64)
        return values.to(getattr(torch, dtype)).double()

    theirs = {key: draw(shape) for key, shape in case.shapes.items() if shape is not None}
    if "running_var" in theirs:
        theirs["running_var"].abs_()
    if name.startswith("max_pool") and rng.random() < 0.5:
        theirs["input"].round_()  # Which of equals gets the gradient?
    for special in specials if theirs["input"].numel() else ():
        theirs["input"].view(-1)[rng.randrange(theirs["input"].numel())] = special
    ours = {key: to_wick(values, dtype, device, rng) for key, values in theirs.items()}
    learned = [key for key in theirs if not key.startswith("running")]
    for key in learned:
        theirs[key].requires_grad_()
        ours[key].requires_grad_()

    arguments = dict.fromkeys(case.shapes) | {
        k: v for k, v in case.options.items() if v is not None
    }
    expected = getattr(torch.nn.functional, name)(**arguments | theirs)
    actual = getattr(F, name)(**arguments | ours)
    assert actual.dtype == ours["input"].dtype
    tolerance = TOLERANCES[dtype] * (case.roundings if dtype.endswith("16") else 1)
    assert_close(actual, expected, tolerance, f"the result of {case}")

    gradient = draw(expected.shape)
    expected.backward(gradient)
    actual.backward(to_wick(gradient, dtype, device, rng))
    for key, values in theirs.items():
        if key not in learned:
            assert_close(ours[key], values, tolerance, f"{key} of {case}")
        else:
            # Without a batch, PyTorch leaves some gradients out, or makes them NaN.
            wanted = values.grad if expected.numel() else torch.zeros_like(values)
            assert_close(ours[key].grad, wanted, tolerance, f"the gradient of {key} of {case}")


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", OPS)
def test_values_and_gradients(name, dtype, device):
    rng = random.Random(f"{name} {dtype}")
    for _ in range(CASES):
        compare(name, OPS[name](rng), dtype, device, rng)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", OPS)
def test_nan_and_infinities_spread_as_in_pytorch(name, device, request):
    rng = random.Random(name)
    for _ in range(CASES // 2):
        specials = rng.choices([math.nan, math.inf, -math.inf], k=2)
        case = OPS[name](rng)
        if name.startswith("conv") and request.node.callspec.params["device"] == "cuda":
            # Whether cuDNN multiplies the padding's zeros, or skips them, is up to its engine.
            while case.options["padding"] not in ("valid", (0,), (0, 0)):
                case = OPS[name](rng)
        compare(name, case, "float32", device, rng, specials)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_chosen_path_runs_and_keeps_f32(dtype, device, request):
    """A layer that tensor cores could take, where TF32 would miss the tolerance."""
    shapes = {"input": (4, 64, 32, 32), "weight": (128, 64, 3, 3), "bias": (128,)}
    before = wick._core._cudnn_calls(wick.device(device))
    compare("conv2d", Case(shapes, {"padding": 1}, 2), dtype, device, random.Random(0))
    calls = wick._core._cudnn_calls(wick.device(device)) - before
    if request.node.callspec.params["device"] != "cuda":
        assert calls == 0
    elif not torch.backends.cudnn.is_available():
        pytest.skip("PyTorch brings no cuDNN")
    else:
        assert calls == (2 if dtype == "float32" else 3)


def test_an_image_that_is_unfolded_in_several_parts(device):
    if device == "cpu":
        pytest.skip("only a GPU unfolds")
    shapes = {"input": (3, 16, 150, 151), "weight": (16, 16, 7, 7), "bias": (16,)}
    compare("conv2d", Case(shapes, {"padding": 3}), "float32", device, random.Random(0))


@pytest.mark.parametrize("name", ["interpolate", "group_norm", "batch_norm"])
def test_signatures_are_pytorchs(name):
    def parameters(module):
        listed = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.default) for parameter in listed]

    assert parameters(F) == parameters(torch.nn.functional)


def test_what_is_not_supported_is_refused_by_name():
    x = wick.zeros(1, 1, 4, 4)
    for text, call in {
        "return_indices": lambda: F.max_pool2d(x, 2, return_indices=True),
        "divisor_override": lambda: F.avg_pool2d(x, 2, divisor_override=1),
        "antialias": lambda: F.interpolate(x, 2, antialias=True),
        "bicubic": lambda: F.interpolate(x, 2, mode="bicubic"),
        "stride must be one or two numbers": lambda: F.conv2d(x, x, stride=(1, 1, 1)),
        "needs a stride of 1": lambda: F.conv2d(x, x, stride=2, padding="same"),
        "'full'": lambda: F.conv2d(x, x, padding="full"),
    }.items():
        with pytest.raises(wick.Error, match=text):
            call()


@pytest.mark.parametrize("shape", [(3,), (9,), (4, 9), (3, 70), (150, 3)], ids=str)
@pytest.mark.parametrize("factor", [1.05, 1.2, 2.01, 2.1])
def test_nearest_resizing_by_a_little_more_than_a_whole_factor(shape, factor):
    channels_last = torch.arange(4.0 * torch.Size(shape).numel()).view(1, *shape, 4).movedim(-1, 1)
    for x in channels_last, channels_last.contiguous():
        found = wick.nn.functional.interpolate(wick.from_dlpack(x), scale_factor=factor)
        assert found.tolist() == torch.nn.functional.interpolate(x, scale_factor=factor).tolist()
