target_sources(wick_core PRIVATE
  arguments.cpp attention.cpp attention_run.cpp composed_attention.cpp copy.cpp creation.cpp
  elementwise.cpp experts.cpp indexing.cpp linear.cpp matmul.cpp norm.cpp promotion.cpp reduce.cpp
  rotary.cpp sample.cpp softmax.cpp)
