"""A user's CUDA kernel, from Python."""

import pytest
import torch
import wick
from op_trials import to_torch, to_wick

SOURCE = """
void run(const float* x, float* out, long long n, double power) {
  const long long i = 64LL * blockIdx.x + threadIdx.x;
  if (i < n) out[i] = pow(double{x[i]}, power);
}"""


def raised(x, power):
    out = wick.empty_like(x)
    kernel = wick.CudaKernel("power", SOURCE)
    kernel([x], [out], [x.numel(), power], blocks=(x.numel() + 63) // 64, threads=64)
    return out


class Cube(wick.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return raised(x, 3.0)

    @staticmethod
    def backward(ctx, gradient):
        return 3 * gradient * raised(*ctx.saved_tensors, 2.0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
def test_a_kernel_serves_an_op_and_its_gradient():
    values = torch.linspace(-2, 2, 100)
    x = to_wick(values, "cuda").requires_grad_()
    y = Cube.apply(x)
    y.sum().backward()
    torch.testing.assert_close([to_torch(y), to_torch(x.grad)], [values**3, 3 * values**2])


def test_a_kernel_needs_a_gpu():
    with pytest.raises(wick.Error, match="power: a CUDA kernel's tensors must be on a GPU"):
        raised(wick.ones(3), 2.0)
