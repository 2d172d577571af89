target_sources(wick_core PRIVATE
  adamw.cpp arguments.cpp attention.cpp attention_gradient.cpp attention_run.cpp autograd.cpp
  backward.cpp binary.cpp composed_attention.cpp copy.cpp creation.cpp cuda_kernel.cpp
  einsum.cpp elementwise_gradients.cpp experts.cpp in_place.cpp indexing.cpp join.cpp linear.cpp losses.cpp
  matmul.cpp norm.cpp ordering.cpp printing.cpp promotion.cpp random.cpp rearrange.cpp reduce.cpp
  rotary.cpp sample.cpp softmax.cpp unary.cpp views.cpp)

target_sources(wick_core PRIVATE
  channel_norms.cpp convolution.cpp images.cpp interpolate.cpp pooling.cpp)
