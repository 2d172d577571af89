#include "binding.h"

NB_MODULE(_core, m) {
  using namespace wick::python;
  // Objects that other libraries hold until the very end are no fault of the user's.
  nb::set_leak_warnings(false);
  m.attr("_version") = WICK_VERSION;
  bind_errors(m);
  bind_types(m);
  bind_tensor(m);
  bind_creation(m);
  bind_elementwise(m);
  bind_in_place(m);
  bind_reductions(m);
  bind_rearranging(m);
  bind_indexing(m);
  bind_layers(m);
  bind_convolution(m);
  bind_dlpack(m);
  bind_foreign_files(m);
  bind_weight_files(m);
  bind_cuda_kernel(m);
  bind_modules(m);
  bind_config(m);
  bind_batch(m);
  bind_weights(m);
  bind_fast(m);
  bind_loaded_layers(m);
  bind_family(m);
  bind_optimizers(m);
  bind_process_group(m);
  bind_language_model(m);
  bind_user_functions(m);
  bind_flash_attn(m);
  bind_text(m);
  bind_generator(m);
  bind_server(m);
  bind_embedder(m);
  bind_media(m);
}
