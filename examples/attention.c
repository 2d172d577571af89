// Causal attention and its gradients through the C API, on three tokens.
#include <stdio.h>
#include <wick/c_api.h>

static wick_tensor floats(float* data, int32_t rank, const int64_t* shape) {
  const wick_tensor tensor = {
      .data = data, .dtype = WICK_F32, .rank = rank, .shape = shape, .device_type = WICK_CPU};
  return tensor;
}

int main(void) {
  const int64_t shape[] = {1, 3, 1, 2};   // Batch, tokens, heads, dim.
  const int64_t softmaxes[] = {1, 1, 3};  // Batch, heads, tokens.
  float inputs[3][6] = {{1, 0, 0, 1, 1, 1}, {1, 0, 0, 1, 1, 1}, {1, 2, 3, 4, 5, 6}};
  float ones[6] = {1, 1, 1, 1, 1, 1};
  float result[6];
  float totals[3];
  float gradients[3][6];

  const wick_tensor q = floats(inputs[0], 4, shape);
  const wick_tensor k = floats(inputs[1], 4, shape);
  const wick_tensor v = floats(inputs[2], 4, shape);
  const wick_tensor out = floats(result, 4, shape);
  const wick_tensor log_sum_exp = floats(totals, 3, softmaxes);
  const wick_tensor grad_out = floats(ones, 4, shape);
  const wick_tensor grad_q = floats(gradients[0], 4, shape);
  const wick_tensor grad_k = floats(gradients[1], 4, shape);
  const wick_tensor grad_v = floats(gradients[2], 4, shape);

  wick_attention_options options;
  wick_attention_options_init(&options, sizeof options);
  options.causal = 1;
  void* stream = NULL;  // For tensors on a GPU, a cudaStream_t.

  if (wick_attention(&q, &k, &v, &options, &out, &log_sum_exp, stream) != WICK_OK ||
      wick_attention_backward(&q, &k, &v, &options, &out, &log_sum_exp, &grad_out, &grad_q, &grad_k,
                              &grad_v, stream) != WICK_OK) {
    fprintf(stderr, "%s\n", wick_last_error());
    return 1;
  }
  printf("out %.3f %.3f %.3f, ", result[0], result[2], result[4]);
  printf("grad_v %.3f %.3f %.3f\n", gradients[2][0], gradients[2][2], gradients[2][4]);
  return 0;
}
