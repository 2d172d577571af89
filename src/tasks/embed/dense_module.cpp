#include "tasks/embed/dense_module.h"

#include "core/fail.h"
#include "nn/weights.h"
#include "tasks/embed/sentence_files.h"
#include "wick/ops.h"

namespace wick {
namespace {

void check_dense_wiring(const Config& json, std::int64_t inputs) {
  if (const std::int64_t stated = json.integer("in_features", limits::kVocabulary);
      stated != inputs) {
    json.refuse("in_features", fmt::format("is {}, but the vectors that reach this module have {} "
                                           "elements; use the modules that came with the model",
                                           stated, inputs));
  }
  if (json.flag("use_residual", false)) json.unsupported("use_residual", "true", "no residual");
  for (const std::string_view key : {"module_input_name", "module_output_name"}) {
    constexpr std::string_view kPooled = "sentence_embedding";
    if (const std::string name = json.text(key, kPooled); name != kPooled) {
      json.unsupported(key, name, kPooled);
    }
  }
}

}  // namespace

DenseModule DenseModule::load(ModelSource& source, const std::string& folder, std::int64_t inputs,
                              Device device) {
  const Config json = Config::open(source.require(folder + "/config.json"));
  check_dense_wiring(json, inputs);
  const ActivationFunction activation = read_torch_activation(json, "activation_function", tanh);
  auto file = source.find(folder + "/model.safetensors");
  if (!file) file = source.find(folder + "/pytorch_model.bin");
  if (!file) {
    source.fail_missing(quote(folder + "/model.safetensors") + " or its pytorch_model.bin",
                        "download the model again");
  }
  const Weights weights = map_weights(*file, to_string(*file), {device, DType::f32});
  nn::Linear linear(weights / "linear", inputs, json.integer("out_features", limits::kWidth),
                    json.flag("bias", true));
  weights.refuse_unused();
  return {std::move(linear), activation};
}

}  // namespace wick
