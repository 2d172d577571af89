#include "tasks/tune/saving.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/fail.h"
#include "core/files.h"
#include "core/interrupt.h"
#include "core/layout.h"
#include "core/tensor_impl.h"
#include "formats/config.h"
#include "io/staged_folder.h"
#include "models/families.h"
#include "tasks/prequantized/scheme_config.h"
#include "wick/autograd.h"
#include "wick/safetensors.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

constexpr std::array kSettingsFiles = {"generation_config.json", "preprocessor_config.json",
                                       "processor_config.json"};
constexpr std::array kTextFiles = {
    "tokenizer.json",     "tokenizer_config.json",
    "tokenizer.model",    "special_tokens_map.json",
    "added_tokens.json",  "vocab.json",
    "merges.txt",         "chat_template.jinja",
    "chat_template.json", "additional_chat_templates/tool_use.jinja"};

void copy_files(StagedFolder& folder, ModelSource& source, std::span<const char* const> names) {
  for (const char* name : names) {
    if (const auto file = source.find(name)) {
      write_file(folder.add(name), read_file(*file, kMaxJsonFileBytes));
    } else {
      folder.remove(name);  // An earlier model's would be read as this one's.
    }
  }
}

void write_json(const fs::path& path, const Json& json) {
  write_file(path, json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

void write_tensors(const fs::path& path, const TensorMap& tensors) {
  save_safetensors(path, tensors, {{"format", "pt"}});
}

/// The parameter that was loaded from a path. Experts that are stored one by one share a stack, and
/// a buffer has none.
Tensor parameter_at(const TensorMap& parameters, const std::string& path) {
  if (const auto found = parameters.find(path); found != parameters.end()) return found->second;
  for (std::size_t start = 0, end = 0; (end = path.find('.', start)) != path.npos;
       start = end + 1) {
    if (path.find_first_not_of("0123456789", start) != end) continue;
    const auto stack = parameters.find(path.substr(0, start) + path.substr(end + 1));
    if (stack != parameters.end()) return stack->second.select(0, std::stoll(path.substr(start)));
  }
  return {};
}

/// By the paths that the model reads.
StoredTensors changes_in(const Weights& weights, const Ledger& ledger) {
  const WeightsImpl& impl = WeightsImpl::of(weights);
  if (!impl.target.trainable) return impl.replacements ? *impl.replacements : StoredTensors();
  StoredTensors changes;
  for (const auto& [path, shape] : ledger.shapes) {
    const Tensor parameter = parameter_at(ledger.parameters, path);
    if (!parameter.defined()) continue;
    const Tensor values = parameter.detach();
    changes.emplace(
        path, StoredTensor(values).transformed(
                  shape, values.dtype(), [](const Tensor& x) { return x.to(Device::cpu()); }));
  }
  return changes;
}

/// mlx-lm's conversions of Gemma 4 and gpt-oss have these, which transformers would pass over.
void refuse_split_experts(const StoredTensors& tensors, std::string_view source) {
  for (const auto& [path, tensor] : tensors) {
    if (!path.ends_with(".experts.gate_proj.weight")) continue;
    fail(
        "{}: transformers has no place for the stacked experts {}; save the model that this one "
        "was converted from",
        source, quote(path));
  }
}

void write_config(const fs::path& path, const Config& before, DType dtype, bool unties) {
  Json json = *ConfigImpl::of(before).object;
  const auto update = [&](Json& object) {
    const char* name = dtype == DType::f32   ? "float32"
                       : dtype == DType::f16 ? "float16"
                                             : "bfloat16";
    object["dtype"] = name;
    if (object.contains("torch_dtype")) object["torch_dtype"] = name;
    if (unties) object["tie_word_embeddings"] = false;
    for (const std::string_view key : kQuantizationKeys) object.erase(std::string(key));
  };
  update(json);
  if (before.is_object("text_config")) update(json["text_config"]);
  write_json(path, json);
}

/// Holds one shard in memory at a time.
void write_shards(StagedFolder& folder, const StoredTensors& tensors, std::int64_t max_size) {
  std::vector<StoredTensors> shards;
  std::int64_t total = 0;
  for (std::int64_t room = 0; const auto& [path, tensor] : tensors) {
    const std::int64_t bytes = byte_size(tensor.shape(), tensor.dtype());
    if (shards.empty() || bytes > room) {
      shards.emplace_back();
      room = max_size;
    }
    shards.back().emplace(path, tensor);
    room -= bytes;
    total += bytes;
  }
  Json index = {{"metadata", {{"total_size", total}}}};
  for (std::size_t number = 1; const StoredTensors& shard : shards) {
    const std::string file = shards.size() == 1 ? "model.safetensors"
                                                : fmt::format("model-{:05}-of-{:05}.safetensors",
                                                              number++, shards.size());
    const fs::path target = folder.add(file);
    TensorMap values;
    for (const auto& [path, tensor] : shard) {
      poll_interrupt();
      values.emplace(path, tensor.read());
      index["weight_map"][path] = file;
    }
    write_tensors(target, values);
    for (const auto& [path, tensor] : shard) tensor.release();
  }
  if (shards.size() > 1) write_json(folder.add("model.safetensors.index.json"), index);
}

/// An earlier save's could be read in place of the new ones.
void remove_old_weights(StagedFolder& staged, const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    const bool is_shard = name.starts_with("model-") && name.find("-of-") != name.npos &&
                          name.ends_with(".safetensors");
    if (is_shard || name == "model.safetensors" || name == "model.safetensors.index.json") {
      staged.remove(name);
    }
  }
}

/// PEFT wants a whole number where there is one.
Json number_of(double value) {
  const auto whole = static_cast<std::int32_t>(std::clamp(value, -1e9, 1e9));
  return whole == value ? Json(whole) : Json(value);
}

}  // namespace

Provenance::Provenance(std::string_view model, const HubOptions& hub, const ModelFiles& opened)
    : name(model),
      revision(hub.revision),
      is_plain(!opened.has_adapter()),
      files(opened.files_found()) {
  // Without any tag.
  if (std::error_code ignored; fs::exists(is_plain ? opened.base().name() : name, ignored)) {
    name = fs::absolute(name).lexically_normal().string();
  }
}

void save_model(const fs::path& folder, const Provenance& source, const Weights& stored,
                const Weights& weights, const Ledger& ledger, std::optional<DType> dtype,
                std::int64_t max_shard_size) {
  const NoGrad unrecorded;
  const WeightsImpl& original = WeightsImpl::of(stored);
  if (dtype && !fits_f32(*dtype)) fail("save: dtype must be f32, f16 or bf16, but is {}", *dtype);
  if (max_shard_size < 1) fail("save: max_shard_size must be positive, but is {}", max_shard_size);
  if (ledger.derivation.is_edited) {
    fail(
        "{}: its family changes the stored tensors in a way that cannot be undone; write the named "
        "parameters with save_safetensors, or in C++, describe the change with one StoredLayout",
        original.source);
  }
  if (std::error_code ignored; fs::exists(folder / kAdapterConfig, ignored)) {
    fail(
        "{}: holds a PEFT adapter, which would be applied to the saved model; choose another "
        "folder",
        folder);
  }
  const ModelFiles files(source.name, {.revision = source.revision});
  if (files.base().is_gguf()) {
    fail("{}: a GGUF model has none of transformers' files; load the model that it was made from",
         original.source);
  }

  const StoredLayout layout = ledger.derivation.layout ? *ledger.derivation.layout : StoredLayout();
  const StoredTensors changes = changes_in(weights, ledger);
  if (!dtype && original.target.trainable) dtype = weights.dtype();
  StoredTensors tensors = stored_again(layout, *original.tensors, changes);
  std::erase_if(tensors, [](const auto& entry) { return is_buffer(entry.first); });
  refuse_split_experts(tensors, original.source);
  const Config config = open_config(files.base());
  if (!dtype && read_scheme(files.base(), config)) dtype = original.stored;
  for (auto& [path, tensor] : tensors) {
    const StoredTensor* before = original.find(path);
    const Reading reading(layout, path);
    if (has_blocks(tensor)) {
      tensor = tensor.converted(dtype.value_or(original.stored));
      if (reading.is_transposed) tensor = tensor.transposed();
    } else if (is_floating_point(tensor.dtype()) &&
               !ledger.buffers.contains(reading.pieces.front().path)) {
      tensor =
          tensor.converted(dtype.value_or(before != nullptr ? before->dtype() : original.stored));
    }
  }
  const StoredTensors& read = ledger.tensors_read(weights);
  const bool unties = std::ranges::any_of(
      changes, [&](const auto& change) { return !read.contains(change.first); });

  StagedFolder staged(folder, source.files);
  write_config(staged.add("config.json"), config, dtype.value_or(original.stored), unties);
  copy_files(staged, files.base(), kSettingsFiles);
  copy_files(staged, files.text(), kTextFiles);
  staged.remove(std::string(prequantized::kModelOptFile));
  remove_old_weights(staged, folder);
  write_shards(staged, tensors, max_shard_size);
  staged.commit();
}

void save_adapter(const fs::path& folder, const Provenance& base, const PeftLora& lora) {
  if (std::error_code ignored; fs::exists(folder / "config.json", ignored) &&
                               !fs::exists(folder / kAdapterConfig, ignored)) {
    fail("{}: holds a model, which would then always load with the adapter; choose another folder",
         folder);
  }
  const PeftLora::Layer& first = lora.layers.front();
  Json config = {
      {"peft_type", "LORA"},
      {"task_type", "CAUSAL_LM"},
      {"base_model_name_or_path", base.is_plain ? Json(base.name) : Json()},
      {"revision", base.is_plain && base.revision != "main" ? Json(base.revision) : Json()},
      {"inference_mode", true},
      {"r", first.a.size(0)},
      {"lora_alpha", number_of(first.alpha)},
      {"lora_dropout", lora.dropout},
      {"use_rslora", lora.is_rslora},
      {"bias", "none"},
      {"fan_in_fan_out", std::ranges::any_of(lora.layers, [](const PeftLora::Layer& layer) {
         return layer.module.is_transposed;
       })}};
  TensorMap tensors;
  for (const auto& [module, a, b, alpha] : lora.layers) {
    // Whole names, since an ending may fit more of transformers' modules, as in an image encoder.
    config["target_modules"].push_back(module.name);
    if (a.size(0) != first.a.size(0)) config["rank_pattern"]['^' + module.name] = a.size(0);
    if (alpha != first.alpha) config["alpha_pattern"]['^' + module.name] = number_of(alpha);
    tensors.emplace(fmt::format("{}{}{}", kPeftWrapper, module.name, kFactorA), a.detach());
    tensors.emplace(fmt::format("{}{}{}", kPeftWrapper, module.name, kFactorB), b.detach());
  }
  StagedFolder staged(folder, base.files);
  write_json(staged.add(kAdapterConfig), config);
  write_tensors(staged.add(kAdapterWeights), tensors);
  staged.commit();
}

}  // namespace wick
