#include "cli/served_models.h"

#include <algorithm>
#include <set>

#include "cli/inputs.h"
#include "core/fail.h"
#include "engine/engine_options.h"
#include "tasks/generate/shared_device.h"
#include "tasks/transcribe/speech_model.h"

namespace wick::cli {
namespace {

enum class ModelKind : std::uint8_t { generation, embedding, speech };

constexpr std::string_view kNeedsOneGenerator = "needs just one model that generates text";

/// One of the command's models, of which only the configs have been read.
struct ChosenModel {
  ModelFlags flags;
  server::tei::Settings settings;
  std::unique_ptr<ModelSource> source;
  ModelKind kind = ModelKind::generation;
};

/// A flag that would be passed over in silence might be the one that was meant to matter.
void refuse_flags(std::initializer_list<std::pair<const char*, bool>> given,
                  std::string_view reason) {
  for (const auto& [flag, is_given] : given) {
    if (is_given) throw UsageError(fmt::format("{} {}", flag, reason));
  }
}

void refuse_generation_flags(const ServeCommand& command, std::string_view reason) {
  const ModelFlags& model = command.model;
  refuse_flags({{"--quant", !model.quantization.empty()},
                {"--adapter", !model.adapters.empty()},
                {"--chat-template", !model.chat_template.empty()},
                {"--context", model.context > 0},
                {"--kv-memory", model.kv_memory > 0},
                {"--gpu-memory", model.gpu_memory > 0},
                {"--kv-dtype", !model.kv_dtype.empty()},
                {"--draft", model.draft.has_value()},
                {"--draft-tokens", model.draft_tokens != ModelFlags().draft_tokens},
                {"--tensor-parallel", model.ranks > 1}},
               reason);
  const GenerateOptions& sampling = command.options.defaults;
  refuse_flags({{"--max-tokens", sampling.max_tokens.has_value()},
                {"--temperature", sampling.temperature.has_value()},
                {"--top-k", sampling.top_k.has_value()},
                {"--top-p", sampling.top_p.has_value()},
                {"--min-p", sampling.min_p.has_value()},
                {"--repeat-penalty", sampling.repeat_penalty.has_value()},
                {"--stop", !sampling.stop.empty()},
                {"--ignore-eos", sampling.ignore_eos}},
               "is for language models");
}

void refuse_embedding_flags(const ServeCommand& command, std::string_view reason) {
  refuse_flags({{"--pooling", command.pooling.has_value()},
                {"--dense-path", !command.dense_path.empty()},
                {"--default-prompt", command.default_prompt.has_value()},
                {"--default-prompt-name", command.default_prompt_name.has_value()}},
               reason);
}

std::int64_t count_generators(std::span<const ChosenModel> models) {
  return std::ranges::count(models, ModelKind::generation, &ChosenModel::kind);
}

/// What suits a step of generation would cut an embedder's inputs, or have Whisper fill the memory.
void keep_batch_flags_for_generation(std::span<ChosenModel> models) {
  if (count_generators(models) == 0) return;
  const server::tei::Settings usual;
  for (ChosenModel& model : models) {
    if (model.kind == ModelKind::generation) continue;
    model.settings.max_batch_tokens = usual.max_batch_tokens;
    model.settings.max_batch_requests = usual.max_batch_requests;
  }
}

void refuse_unsuited_flags(const ServeCommand& command, std::span<const ChosenModel> models) {
  if (count_generators(models) > 1) {
    refuse_flags({{"--chat-template", !command.model.chat_template.empty()}}, kNeedsOneGenerator);
  }
  if (count_generators(models) > 0) {
    refuse_embedding_flags(
        command, "is for embedding models, and this one generates text unless --pooling is given");
  } else if (models.front().kind == ModelKind::embedding) {
    refuse_generation_flags(
        command, "is for models that generate text, and this one gives embeddings or scores");
  } else {
    constexpr std::string_view kReason = "is not for models that transcribe speech";
    refuse_generation_flags(command, kReason);
    refuse_flags({{"--pooling", command.pooling.has_value()}}, kReason);
  }
}

ModelKind kind_of(ModelSource& source, const ServeCommand& command) {
  const bool is_adapter = !source.is_gguf() && source.find(kAdapterConfig);
  if (!is_adapter && SpeechRecipe::describes(source)) return ModelKind::speech;
  const bool embeds = command.pooling || (!is_adapter && EmbeddingModel::describes(source));
  return embeds ? ModelKind::embedding : ModelKind::generation;
}

ChosenModel choose_model(const NamedModel& named, const ServeCommand& command,
                         const server::ModelServer& server) {
  ChosenModel model{.flags = command.model, .settings = server.settings(public_name(named.source))};
  model.flags.name = named.source;
  server::tei::Settings& settings = model.settings;
  if (!named.name.empty()) settings.served_model_name = named.name;
  settings.revision = command.revision;
  settings.max_bulk_inputs = command.max_bulk_inputs.value_or(settings.max_bulk_inputs);
  settings.auto_truncate = command.auto_truncate;
  settings.default_prompt = command.default_prompt;
  settings.default_prompt_name = command.default_prompt_name;
  model.source = ModelSource::open(named.source, hub_options(model.flags));
  model.kind = kind_of(*model.source, command);
  return model;
}

GeneratorLoader open_generation(const ChosenModel& model, const ServeCommand& command,
                                const SharedRanks& ranks, const std::optional<Device>& device) {
  GeneratorOptions options = generator_options(model.flags, ranks);
  if (device) options.device = device;
  GeneratorLoader loader(model.flags.name, std::move(options), model.flags.device, ranks);
  loader.text().check_stop_strings(command.options.defaults.stop);
  return loader;
}

void refuse_shared_names(std::span<const ChosenModel> models,
                         std::span<const GeneratorLoader> loaders) {
  std::set<std::string> names;
  for (const ChosenModel& model : models) {
    if (names.insert(model.settings.served_model_name).second) continue;
    throw UsageError(fmt::format("two models are called {}; name them as in -m NAME=MODEL",
                                 quote(model.settings.served_model_name)));
  }
  if (loaders.empty() || loaders.front().adapters().empty()) return;
  refuse_flags({{"--adapter", loaders.size() > 1}}, kNeedsOneGenerator);
  for (const std::string& name : names) server::ModelNames(name, loaders.front().adapters());
}

std::shared_ptr<EmbeddingModel> load_embeddings(const ChosenModel& model,
                                                const ServeCommand& command, Device device) {
  return std::make_shared<EmbeddingModel>(
      *model.source, EmbeddingModel::Options{.device = device,
                                             .dtype = model.flags.dtype,
                                             .pooling = command.pooling,
                                             .dense_path = command.dense_path,
                                             .max_batch_tokens = model.settings.max_batch_tokens});
}

std::shared_ptr<SpeechModel> load_speech(const ChosenModel& model, Device device) {
  const std::int64_t slots =
      std::min(model.settings.max_batch_requests.value_or(SpeechEngine::kUsualSlots),
               model.settings.max_concurrent_requests);
  return std::make_shared<SpeechModel>(SpeechRecipe::read(*model.source), *model.source,
                                       LoadTarget{device, model.flags.dtype}, slots);
}

}  // namespace

void check_model_flags(const ServeCommand& command) {
  if (command.models.empty()) throw UsageError("--model is required; see `wick serve --help`");
  if (command.default_prompt && command.default_prompt_name) {
    throw UsageError("give only one of --default-prompt and --default-prompt-name");
  }
  const bool is_named_twice = command.models.size() > 1 || !command.models.front().name.empty();
  refuse_flags({{"--served-model-name", is_named_twice && !command.options.model_name.empty()}},
               "is for a single model without a name; name each as in -m NAME=MODEL");
  if (command.models.size() == 1) return;
  refuse_flags({{"--revision", command.revision.has_value()}},
               "is for a single model; give each its own, as in -m NAME=hf://OWNER/MODEL@REVISION");
  refuse_flags({{"--tensor-parallel", command.model.ranks > 1}}, "is for a single model");
  refuse_embedding_flags(command, "is for a single model");
}

LoadedModels load_models(const ServeCommand& command, const server::ModelServer& server,
                         const SharedRanks& ranks) {
  std::vector<ChosenModel> chosen;
  chosen.reserve(command.models.size());
  for (const NamedModel& named : command.models)
    chosen.push_back(choose_model(named, command, server));
  refuse_unsuited_flags(command, chosen);
  keep_batch_flags_for_generation(chosen);

  // The first loader opens the device while it reads its tokenizer.
  std::optional<Device> device;
  std::vector<GeneratorLoader> loaders;
  for (const ChosenModel& model : chosen) {
    if (model.kind != ModelKind::generation) continue;
    device = loaders.emplace_back(open_generation(model, command, ranks, device)).options().device;
  }
  refuse_shared_names(chosen, loaders);
  const GenerationService::Options limits = server.service_options();
  if (!loaders.empty() && limits.slots > EngineOptions::kSlots.max) {
    throw UsageError(fmt::format("--max-batch-requests: at most {} replies can be made at once",
                                 EngineOptions::kSlots.max));
  }

  // Those that generate come last, since their caches take what is left.
  LoadedModels loaded{device ? *device : Device::open(command.model.device)};
  std::vector<std::int64_t> working_bytes;
  for (const ChosenModel& model : chosen) {
    LoadedModel& entry = loaded.models.emplace_back(LoadedModel{.settings = model.settings});
    const auto keep = [&](auto other) {
      working_bytes.push_back(other->working_bytes());
      entry.model = std::move(other);
    };
    if (model.kind == ModelKind::embedding) keep(load_embeddings(model, command, loaded.device));
    if (model.kind == ModelKind::speech) keep(load_speech(model, loaded.device));
  }
  share_device(loaders, working_bytes);
  auto loader = loaders.begin();
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (chosen[i].kind != ModelKind::generation) continue;
    loaded.models[i].model = std::make_shared<GenerationService>(*loader++, limits);
  }
  return loaded;
}

}  // namespace wick::cli
