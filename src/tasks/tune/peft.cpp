#include "tasks/tune/peft.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/fail.h"
#include "formats/weight_files.h"
#include "wick/autograd.h"
#include "wick/ops.h"

namespace wick {
namespace {

std::filesystem::path require_adapter_config(ModelSource& source) {
  if (const auto file = source.named_file(); file && source.is_gguf()) {
    fail("{}: an adapter in GGUF is not supported; name the PEFT folder that it was made from",
         *file);
  }
  if (const auto file = source.find(kAdapterConfig)) return *file;
  source.fail_missing(kAdapterConfig, "name the folder or the id of an adapter that PEFT saved");
}

StoredTensors read_adapter_tensors(ModelSource& source) {
  std::optional<std::filesystem::path> file = source.named_file();
  if (!file || !is_weight_file(*file)) file = source.find(kAdapterWeights);
  if (!file) file = source.find("adapter_model.bin");
  if (!file) {
    source.fail_missing("adapter_model.safetensors or adapter_model.bin",
                        "download the adapter again");
  }
  StoredTensors tensors;
  for (const auto& [path, tensor] : load_weight_file(*file)) {
    tensors.emplace(path.substr(path.starts_with(kPeftWrapper) ? kPeftWrapper.size() : 0), tensor);
  }
  return tensors;
}

/// Whether two tensors differ by no more than their formats may have rounded them.
bool is_same_weight(const StoredTensor& own, const StoredTensor& copy) {
  constexpr std::int64_t kRows = 1024;
  if (own.shape() != copy.shape() || own.shape().rank() != 2 || !is_floating_point(copy.dtype()))
    return false;
  const double rounding = has_blocks(own) ? 1.0 / 4 : 1.0 / 128;
  for (std::int64_t row = 0; row < own.shape()[0]; row += kRows) {
    const auto rows_of = [&](const StoredTensor& all) {
      return all.narrow(0, row, std::min(kRows, all.shape()[0] - row)).converted(DType::f32).read();
    };
    const Tensor values = rows_of(own);
    if (!(amax(abs(values - rows_of(copy))).item() <= rounding * amax(abs(values)).item()))
      return false;
  }
  return true;
}

/// Matches an adapter's tensors to a model.
struct Fitting {
  [[noreturn]] void refuse_base(std::string_view reason) const {
    const std::string base = config.base();
    fail("{}: this adapter is not for {}, as {}; use it with {}", name, model.source, reason,
         base.empty() ? "the model that it was trained on" : quote(base));
  }

  /// PEFT saves a table of embeddings along with the factors, if it may have been resized.
  void check_is_the_bases(const std::string& path) const {
    constexpr std::string_view kWrapped = ".base_layer.weight";
    const std::string plain =
        path.ends_with(kWrapped) ? path.substr(0, path.size() - kWrapped.size()) + ".weight" : path;
    const StoredTensor* own = model.tensor(model.layout.renamed(plain));
    if (own == nullptr) {
      fail("{}: tensor {} is not supported; only the lora_A and lora_B of linear layers are", name,
           quote(path));
    }
    if (!is_same_weight(*own, tensors.at(path))) {
      refuse_base(fmt::format("its copy of {} differs from the model's", quote(plain)));
    }
  }

  Tensor factor(const std::string& path, const Shape& shape, int rank_dim) const {
    const auto found = tensors.find(path);
    if (found == tensors.end()) {
      fail("{}: tensor {} is missing; download the adapter again", name, quote(path));
    }
    const StoredTensor& stored = found->second;
    if (stored.shape().rank() != 2 || stored.shape()[1 - rank_dim] != shape[1 - rank_dim]) {
      refuse_base(fmt::format("tensor {} has shape {} where the model needs {}", quote(path),
                              stored.shape(), shape));
    }
    if (stored.shape() != shape) {
      fail("{}: tensor {} has rank {}, but {} gives it {}; use the config that came with it", name,
           quote(path), stored.shape()[rank_dim], kAdapterConfig, shape[rank_dim]);
    }
    if (!is_floating_point(stored.dtype())) {
      fail("{}: tensor {} is stored as {}; save the adapter in floats", name, quote(path),
           stored.dtype());
    }
    Tensor values = Tensor::empty(shape, DType::f32);
    values.copy_(stored.read());
    stored.release();
    if (!std::isfinite(sum(values).item())) {
      fail("{}: tensor {} holds values that are not finite; train the adapter again", name,
           quote(path));
    }
    return values;
  }

  PeftLora::Layer layer(const std::string& module) const {
    const LinearModule* own = model.find(module);
    if (own == nullptr && (module.find(".experts.") != std::string::npos || is_router(module))) {
      fail("{}: it adapts {}, but the experts and the router of a mixture take no adapters", name,
           quote(module));
    }
    if (own == nullptr && is_rearranged(module)) {
      fail(
          "{}: it adapts {}, whose rows are rearranged on loading; merge it into the model with "
          "PEFT",
          name, quote(module));
    }
    if (own == nullptr) refuse_base(fmt::format("the model has no linear layer {}", quote(module)));
    const std::int64_t rank = config.rank_of(module);
    return {*own, factor(module + std::string(kFactorA), {rank, own->inputs}, 0),
            factor(module + std::string(kFactorB), {own->outputs, rank}, 1),
            config.alpha_of(module)};
  }

  bool is_router(const std::string& module) const {
    return last_part(module) == "gate" &&
           model.tensor(model.layout.renamed(module + ".weight")) != nullptr;
  }

  bool is_rearranged(const std::string& module) const {
    const Reading reading(model.layout, module + ".weight");
    return (!reading.order.empty() || last_part(module) == "kv_b_proj") &&
           model.tensor(reading.pieces.front().path) != nullptr;
  }

  /// An adapter for a model with fewer layers may well fit the first of them.
  void check_is_whole(const PeftLora& lora) const {
    std::set<std::string_view> adapted, kinds;
    for (const PeftLora::Layer& each : lora.layers) {
      adapted.insert(each.module.name);
      kinds.insert(last_part(each.module.name));
    }
    for (const LinearModule& module : model.modules) {
      if (!adapted.contains(module.name) && kinds.contains(last_part(module.name)) &&
          config.targets(module.name).value_or(false)) {
        refuse_base(fmt::format("it has no tensors for {}, which it targets", quote(module.name)));
      }
    }
  }

  const std::string& name;
  const PeftConfig& config;
  const StoredTensors& tensors;
  const Outline& model;
};

}  // namespace

double PeftLora::scale_of(const Layer& layer) const {
  const auto rank = static_cast<double>(layer.a.size(0));
  return layer.alpha / (is_rslora ? std::sqrt(rank) : rank);
}

LoraWeights PeftLora::by_projection() const {
  const auto copy_of = [](const Tensor& x) {
    return x.detach().to(Device::cpu()).to(DType::f32).clone();
  };
  LoraWeights weights;
  for (const Layer& layer : layers) {
    const Tensor a = copy_of(layer.a);
    for (std::int64_t row = 0; const auto& [projection, outputs] : layer.module.parts) {
      weights[projection] = {a, copy_of(layer.b.narrow(0, row, outputs)),
                             static_cast<float>(scale_of(layer))};
      row += outputs;
    }
  }
  return weights;
}

PeftFiles::PeftFiles(ModelSource& source)
    : name_(quote(source.name())),
      config_(require_adapter_config(source)),
      tensors_(read_adapter_tensors(source)) {}

PeftLora PeftFiles::fitted_to(const Outline& model) const {
  const NoGrad unrecorded;
  const Fitting fitting{name_, config_, tensors_, model};
  std::set<std::string> modules;
  std::vector<std::string> others;
  for (const auto& [path, tensor] : tensors_) {
    // Such as an encoder of images, which does not run.
    if (Reading(model.layout, path).is_unused) continue;
    if (path.ends_with(kFactorA) || path.ends_with(kFactorB)) {
      modules.insert(path.substr(0, path.size() - kFactorA.size()));
    } else {
      others.push_back(path);
    }
  }
  PeftLora lora{{}, config_.is_rslora(), config_.dropout()};
  for (const std::string& module : modules) {
    // PEFT too leaves out what the config does not target.
    if (config_.targets(module).value_or(true)) lora.layers.push_back(fitting.layer(module));
  }
  for (const std::string& path : others) fitting.check_is_the_bases(path);
  if (lora.layers.empty()) fitting.refuse_base("it adapts none of the model's linear layers");
  fitting.check_is_whole(lora);
  return lora;
}

}  // namespace wick
