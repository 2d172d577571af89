"""Every op's values and gradients beside PyTorch's, over shapes, strides and dtypes."""

import operator

import pytest
import torch
import wick
from op_trials import ALL, FLOATS, INTEGERS, NUMBERS, Case

DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
    ),
]
CASES = {}


def case(dtypes=FLOATS, special_gradients=True):
    def register(make):
        CASES[make.__name__] = Case(make, dtypes, special_gradients)
        return make

    return register


def find(library, name):
    if callable(getattr(operator, f"__{name}__", None)):
        return getattr(operator, f"__{name}__")
    return getattr(library.nn.functional if name.startswith("F.") else library, name.split(".")[-1])


def call(name, *more, **options):
    return lambda library, *tensors: find(library, name)(*tensors, *more, **options)


# Elementwise.


def add_unary(names, dtypes, kind="any", special_gradients=True, **options):
    for name in names.split():

        def make(d, name=name):
            return call(name, **options), d.tensor(d.shape(), kind)

        CASES["-".join([name, *map(str, options.values())])] = Case(make, dtypes, special_gradients)


add_unary("neg abs sign relu floor ceil round trunc", NUMBERS, "ties")
add_unary("exp expm1 sin cos atan tanh erf sigmoid isnan isinf isfinite", ALL)
add_unary("log log1p log2 sqrt rsqrt", ALL, "positive")
add_unary("tan", FLOATS, "unit")
add_unary("F.silu F.gelu F.leaky_relu F.softplus", FLOATS)
add_unary("F.elu", FLOATS, special_gradients=False)
add_unary("F.gelu", FLOATS, approximate="tanh")
add_unary("invert", (*INTEGERS, "bool"))


def add_binary(names, dtypes, kinds=("any", "any"), numbers=(2, 0.75), special_gradients=True):
    for name in names.split():

        def make(d, name=name):
            shape = d.shape()
            other = d.choice(dtypes) if d.random() < 0.25 else None
            a = d.tensor(d.broadcasting_to(shape), kinds[0])
            b = d.tensor(d.broadcasting_to(shape), kinds[1], other)
            if not numbers or d.random() < 0.7:
                return call(name), a, b
            number = d.choice(numbers)
            if d.flag():
                return call(name, number), a
            b = d.tensor(shape, kinds[1])
            return (lambda library, x: find(library, name)(number, x)), b

        CASES[name] = Case(make, dtypes, special_gradients)


add_binary("add mul", ALL)
add_binary("sub", NUMBERS)
add_binary("truediv", ALL, ("any", "positive"))
add_binary("eq ne lt le gt ge", ALL, ("ties", "ties"), (1, 0.5))
add_binary("maximum minimum", ALL, ("ties", "ties"), ())
add_binary("pow", NUMBERS, ("positive", "positive"), (2, 3, 0.5))
add_binary("atan2", FLOATS, numbers=())
add_binary("and or xor", (*INTEGERS, "bool"), numbers=(3,))


@case(NUMBERS)
def floor_division(d):
    # PyTorch has no gradient for the quotient.
    def both(library, a, b, signs):
        divisor = b if d.dtype == "uint8" else library.where(signs, b, -b)
        return a.detach() // divisor.detach(), library.remainder(a, divisor)

    shape = d.shape()
    divisors = d.exactly(
        torch.randint(1, 5, shape, generator=d.generator).to(getattr(torch, d.dtype))
    )
    return both, d.tensor(shape, "ties"), divisors, d.tensor(shape, dtype="bool")


@case(ALL)
def where(d):
    shape = d.shape()
    condition = d.tensor(d.broadcasting_to(shape), dtype="bool")
    if d.flag():
        return call("where", d.choice([2, 0.5])), condition, d.tensor(shape)
    return call("where"), condition, d.tensor(d.broadcasting_to(shape)), d.tensor(shape)


@case(ALL)
def masked_fill(d):
    shape = d.shape()
    return call("masked_fill", 1), d.tensor(shape), d.tensor(d.broadcasting_to(shape), dtype="bool")


@case(NUMBERS, special_gradients=False)
def clamp(d):
    bounds = d.choice([{"min": 1}, {"max": 0.25}, {"min": 0, "max": 2}])
    return call("clamp", **bounds), d.tensor(d.shape())


@case(ALL)
def cast(d):
    target = d.choice(ALL)
    d.has_specials &= target in FLOATS
    return (lambda library, x: x.to(getattr(library, target))), d.tensor(d.shape(), "positive")


# Reductions, and ops along a dimension.


def add_reduction(names, dtypes, least=0, kind="any", special_gradients=True, **options):
    for name in names.split():

        def make(d, name=name):
            shape = d.shape(least=least)
            return call(name, dim=d.dims(shape), keepdim=d.flag(), **options), d.tensor(shape, kind)

        CASES["-".join([name, *options])] = Case(make, dtypes, special_gradients)


add_reduction("sum", ALL)
add_reduction("any all", ("float32", "bfloat16", "int64", "uint8", "bool"), kind="ties")
add_reduction("mean logsumexp", FLOATS)
add_reduction("amax amin", ALL, least=1, kind="ties")
add_reduction("var std", FLOATS, special_gradients=False)
add_reduction("var", FLOATS, special_gradients=False, correction=0)


@case(ALL)
def whole_sum(d):
    return call("sum"), d.tensor(d.shape())


@case(NUMBERS, special_gradients=False)
def prod(d):
    shape = (d.size(), d.randint(0, 5))
    return call("prod", dim=1, keepdim=d.flag()), d.tensor(shape, "ties")


def add_along(names, dtypes, least=0, kind="any", special_gradients=True):
    for name in names.split():

        def make(d, name=name):
            shape = d.shape(least=least)
            return call(name, dim=d.dim(shape)), d.tensor(shape, kind)

        CASES[name] = Case(make, dtypes, special_gradients)


add_along("argmax argmin max min", NUMBERS, least=1, kind="ties")
add_along("cumsum", ALL)
add_along("softmax log_softmax", FLOATS)


@case(ALL)
def sort(d):
    shape = d.shape()
    return call("sort", dim=d.dim(shape), descending=d.flag(), stable=True), d.tensor(shape, "ties")


@case(NUMBERS)
def topk(d):
    shape = d.shape((1, 3))
    dim, largest = d.dim(shape), d.flag()
    k = d.randint(0, shape[dim])

    def first(library, x):
        if library is torch:  # Its topk leaves the order of equals open.
            ordered = torch.sort(x, dim=dim, descending=largest, stable=True)
            return [each.narrow(dim, 0, k) for each in ordered]
        return library.topk(x, k, dim=dim, largest=largest)

    return first, d.tensor(shape)


# Views and rearrangements.


@case(ALL)
def views(d):
    shape = d.shape((2, 4), least=1)
    order = d.sample(range(len(shape)), len(shape))
    offset, start = d.randint(-3, 3), d.randint(-4, 4)

    def many(_, x):
        moved = x.permute(order)
        return (
            moved.reshape(-1),
            moved.flatten(1).unsqueeze(1).squeeze(),
            x.diagonal(offset, 0, -1),
            x[start::2, -1],
            x.unsqueeze(0).expand(3, *shape).clone(),
        )

    return many, d.tensor(shape)


@case(ALL)
def cat(d):
    shape = d.shape((1, 4))
    dim = d.dim(shape) % len(shape)
    parts = [d.tensor((*shape[:dim], d.size(), *shape[dim + 1 :])) for _ in range(d.randint(1, 3))]
    parts.append(d.tensor(shape, dtype=d.choice(ALL)))
    return (lambda library, *x: library.cat(x, dim)), *parts


@case(ALL)
def stack(d):
    shape = d.shape((0, 3))
    dim = d.dim((1, *shape))
    return (lambda library, *x: library.stack(x, dim)), d.tensor(shape), d.tensor(shape)


@case(("float32", "bfloat16", "int64"))
def split(d):
    shape = (d.size(1), d.size(), d.size())
    dim, count = d.dim(shape), d.randint(1, 4)
    first = d.randint(0, shape[dim])

    def pieces(_, x):
        uneven = x.split([first, shape[dim] - first], dim)
        return [*x.split(count, dim), *x.chunk(count, dim), *x.unbind(0)[::2], uneven[1]]

    return pieces, d.tensor(shape)


@case(NUMBERS)
def pad(d):
    shape = (d.size(1), d.size(1), d.size(3), d.size(3))
    mode = d.choice(["constant", "reflect", "replicate", "circular"])
    amounts = [d.randint(-1, 2) for _ in range(4)]
    value = {"value": 3} if mode == "constant" else {}
    return call("F.pad", amounts, mode=mode, **value), d.tensor(shape)


@case(ALL)
def rearrangements(d):
    shape = d.shape((2, 3))
    dims, dim, amount = d.dims(shape), d.dim(shape), d.randint(-3, 3)
    repeats = [d.randint(0, 2) for _ in range(len(shape) + 1)]

    def many(library, x):
        return (
            library.flip(x, dims),
            library.roll(x, amount, dim),
            library.tril(x, amount),
            library.triu(x, amount),
            x.repeat(*repeats),
            library.repeat_interleave(x, abs(amount), dim),
        )

    return many, d.tensor(shape)


# Indices.


def places_in(d, shape, dim):
    sizes = [d.randint(0 if d.random() < 0.1 else 1, size) for size in shape]
    if shape:
        sizes[dim] = d.size()
    return d.index(sizes, shape[dim] if shape else 1)


@case(ALL)
def gather(d):
    shape = d.shape(least=1)
    dim = d.dim(shape)
    return (lambda _, x, index: x.gather(dim, index)), d.tensor(shape), places_in(d, shape, dim)


@case(ALL)
def scatter(d):
    shape = d.shape((1, 3), least=1)
    dim = d.dim(shape)
    distinct = torch.rand(shape, generator=d.generator).argsort(dim)
    index = d.exactly(distinct.narrow(dim, 0, d.randint(1, shape[dim])).contiguous())

    def both(_, x, index, source):
        return x.scatter(dim, index, source), x.scatter(dim, index, 1)

    return both, d.tensor(shape), index, d.tensor(index.shape)


@case(ALL)
def scatter_add(d):
    shape = d.shape(least=1)
    dim = d.dim(shape)
    index = places_in(d, shape, dim)
    source = d.tensor(index.shape)
    return (lambda _, x, i, values: x.scatter_add(dim, i, values)), d.tensor(shape), index, source


@case(ALL)
def index_select_and_add(d):
    shape = d.shape((1, 3), least=1)
    dim, count = d.dim(shape) % len(shape), d.size()

    def both(_, x, index, source):
        return x.index_select(dim, index), x.index_add(dim, index, source)

    source = d.tensor((*shape[:dim], count, *shape[dim + 1 :]))
    return both, d.tensor(shape), d.index([count], shape[dim]), source


@case()
def embedding(d):
    rows = d.size(1)
    return call("F.embedding"), d.index(d.shape((0, 2)), rows), d.tensor((rows, d.size(1)))


@case(("int64",))
def one_hot(d):
    classes = d.size(1)
    return call("F.one_hot", classes), d.index(d.shape((0, 2)), classes)


@case(ALL)
def nonzero(d):
    return call("nonzero"), d.tensor(d.shape(), "ties")


# Products and layers.


@case()
def matmul(d):
    batch, (m, k, n) = d.shape((0, 2))[:2], (d.size() for _ in range(3))
    batch = tuple(min(size, 3) for size in batch)
    a = (k,) if d.random() < 0.2 else (*d.broadcasting_to(batch), m, k)
    b = (k,) if d.random() < 0.2 else (*d.broadcasting_to(batch), k, n)
    return call("matmul"), d.tensor(a), d.tensor(b)


EQUATIONS = [
    "ij,jk->ik",
    "bij,bjk->bik",
    "ii",
    "ii->i",
    "ij->ji",
    "i,j",
    "i,i",
    "ij,ij->i",
    "...ij,...jk",
    "...i,i->...",
    "ij,jk,kl->il",
    "bhqd,bhkd->bhqk",
    "ijk,kj",
    "iij,j->i",
    ",i",
    "ij,k->k",
    "i...,...->i",
]


@case(special_gradients=False)
def einsum(d):
    d.has_specials = False  # The order of the sums decides between NaN and infinity.
    equation = d.choice(EQUATIONS)
    sizes = {label: (d.size(),) for label in "bdhijklq"} | {"*": (2, d.size())}
    terms = equation.split("->")[0].replace("...", "*").split(",")
    operands = [d.tensor(sum((sizes[label] for label in term), ())) for term in terms]
    return (lambda library, *x: library.einsum(equation, *x)), *operands


@case()
def linear(d):
    inputs, outputs = d.size(1), d.size(1)
    bias = [d.tensor((outputs,))] * d.flag()
    x = d.tensor((*d.shape((0, 2)), inputs))
    return call("F.linear"), x, d.tensor((outputs, inputs)), *bias


def add_norm(name, most_parameters):
    def make(d):
        shape = (*d.shape((0, 2))[:1], d.size(), d.choice([3, 8, 48, 1100]))
        parameters = [d.tensor(shape[-1:]) for _ in range(d.randint(0, most_parameters))]

        def norm(library, x, *more):
            return find(library, name)(x, shape[-1:], *more, eps=2**-7)

        return norm, d.tensor(shape), *parameters

    CASES[name] = Case(make, FLOATS, has_special_gradients=False)


add_norm("F.layer_norm", 2)
add_norm("F.rms_norm", 1)


@case()
def attention(d):
    d.has_specials = False  # test_attention.py has those.
    batch, heads, queries, keys = (d.size(1) for _ in range(4))
    q, k, v = (d.tensor((batch, heads, length, 32)) for length in (queries, keys, keys))
    if d.flag():
        return call("F.scaled_dot_product_attention", is_causal=d.flag()), q, k, v
    return call("F.scaled_dot_product_attention"), q, k, v, d.tensor((queries, keys))


@case(special_gradients=False)
def cross_entropy(d):
    classes = d.choice([1, 3, 8, 600])
    positions = d.choice([(), (d.size(),), (d.size(1), 3)])
    shape = (*positions[:1], classes, *positions[1:])
    options = {
        "reduction": d.choice(["none", "mean", "sum"]),
        "label_smoothing": d.choice([0, 0, 0.25]),
    }
    if d.random() < 0.25:
        target = d.tensor(shape, "unit")
    else:
        target = d.index(positions, classes)
        options["ignore_index"] = d.choice([-100, 0])
    weight = [d.tensor((classes,), "unit")] * d.flag()

    def loss(library, x, target, *weight):
        weight = [each.detach() for each in weight]
        return library.nn.functional.cross_entropy(x, target, *weight, **options)

    return loss, d.tensor(shape), target, *weight


def add_loss(name, kind):
    def make(d):
        shape = d.shape()
        loss = call(name, reduction=d.choice(["none", "mean", "sum"]))
        return loss, d.tensor(shape, kind), d.tensor(shape, "unit")

    CASES[name] = Case(make)


add_loss("F.mse_loss", "any")
add_loss("F.l1_loss", "any")
add_loss("F.binary_cross_entropy", "unit")
add_loss("F.binary_cross_entropy_with_logits", "any")


@case(NUMBERS)
def creation(d):
    shape, count = d.shape(), d.size()
    start, step = d.randint(0, 5), d.choice([1, 2, 0.25] if d.dtype in FLOATS else [1, 3])

    def many(library, x):
        like = {"dtype": getattr(library, d.dtype), "device": x.device}
        return (
            library.full(shape, 3, **like),
            library.eye(count, **like),
            library.arange(start, start + count, step, **like),
            library.arange(start + count, start, -step, **like),
            library.linspace(start, start + 3 * max(count - 1, 0), count, **like),
            library.ones_like(x),
        )

    return many, d.tensor(shape)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_op(name, device):
    CASES[name].check(name, device)


def test_a_product_whose_right_side_is_packed_in_parts():
    generator = torch.Generator().manual_seed(0)
    a = torch.randint(-4, 5, (260, 5000), generator=generator).float()
    b = torch.randint(-4, 5, (5000, 1100), generator=generator).float()
    product = wick.tensor(a.numpy()) @ wick.tensor(b.numpy())
    assert torch.equal(torch.tensor(product.numpy()), a @ b)
