#include "cli/inputs.h"

#include "cli/console.h"
#include "core/files.h"

namespace wick::cli {

std::string read_input(const std::string& path) {
  return read_file(path == "-" ? "/dev/stdin" : path, kMaxInputBytes);
}

std::string read_prompt(const PromptFlags& prompt) {
  return prompt.file ? read_input(*prompt.file) : prompt.text.value_or("");
}

HubOptions hub_options(const ModelFlags& model) {
  return {.revision = model.revision, .on_progress = report_download};
}

GeneratorOptions prepare_generator(const ModelFlags& model) {
  set_num_threads(model.threads);
  return {.hub = hub_options(model),
          .device = Device::open(model.device),
          .dtype = model.dtype,
          .context = model.context,
          .kv_memory = model.kv_memory};
}

}  // namespace wick::cli
