target_sources(wick_core PRIVATE
  attention.cpp attention_backward.cpp attention_scores.cpp attention_sequences.cpp
  attention_tile.cpp backend.cpp bandwidth.cpp elements.cpp elementwise.cpp free_memory.cpp gemm.cpp
  linear.cpp matmul.cpp memory.cpp reduce.cpp rotary.cpp rows.cpp sample.cpp thread_pool.cpp
  quantized/convert.cpp
  simd/choice.cpp simd/kernels.cpp)
