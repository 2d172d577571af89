#include "tasks/embed/network.h"

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/fail.h"
#include "engine/footprint.h"
#include "tasks/checkpoint.h"
#include "tasks/embed/batch_layout.h"
#include "tasks/embed/dense_module.h"

namespace wick {
namespace {

template <typename Module>
EmbeddingNetwork::Stage as_stage(Module module) {
  return [module = std::move(module)](const Tensor& x) { return module.forward(x); };
}

EncoderHead head_of(const EmbeddingRecipe& recipe) {
  if (!recipe.labels.empty()) return EncoderHead::classifier;
  return recipe.modules.pooling == Pooling::splade ? EncoderHead::masked_lm : EncoderHead::none;
}

EmbeddingNetwork assemble_encoder(const EmbeddingRecipe& recipe, const EncoderConfig& config,
                                  const Weights& weights) {
  const std::shared_ptr<const Encoder> encoder = config.build(weights);
  EmbeddingNetwork network{.dtype = weights.dtype(),
                           .vocabulary = config.vocabulary,
                           .segments = config.segments,
                           .padding_id = config.padding_id,
                           .transformer = std::bind_front(&Encoder::forward, encoder),
                           .width = config.width};
  if (recipe.modules.pooling == Pooling::splade) {
    network.token_logits = as_stage(PredictionHead::masked_lm(config, weights, *encoder));
  }
  if (const std::int64_t labels = std::ssize(recipe.labels); labels > 0) {
    network.heads.push_back(as_stage(PredictionHead::classifier(config, weights, labels)));
  }
  return network;
}

/// Checks the weights in a dry run, and gives the bytes of a token's temporaries.
std::int64_t rehearse_encoder(const EmbeddingRecipe& recipe, const EncoderConfig& config,
                              const Weights& weights) {
  const DryRun run(weights.device());
  const Weights imagined = dry(weights, run);
  const EmbeddingNetwork network = assemble_encoder(recipe, config, imagined);
  imagined.refuse_unused();

  const std::int64_t tokens = recipe.settings.max_length.value();
  const BatchLayout layout({.tokens = tokens, .sequences = 1, .longest = tokens});
  const auto views = layout.view(Tensor::empty({layout.size()}, DType::i32, run.device()));
  const DryRun::Cost cost = run.measure([&] { network.transformer(views.batch, views.segments); });
  return ceil_div(cost.peak_bytes, tokens);
}

EmbeddingNetwork assemble(const EmbeddingRecipe& recipe, const SharedEncoderConfig& config,
                          const Weights& stored) {
  const Weights weights = config->laid_out(stored, head_of(recipe));
  const std::int64_t token_bytes = rehearse_encoder(recipe, *config, weights);
  EmbeddingNetwork network = assemble_encoder(recipe, *config, weights);
  network.token_bytes = token_bytes;
  return network;
}

EmbeddingNetwork assemble(const EmbeddingRecipe& recipe, const ModelConfig& config,
                          const Weights& stored) {
  const Weights weights = laid_out(stored, config);
  const Footprint footprint = Footprint::of(config.build, weights);
  EmbeddingNetwork network{.dtype = footprint.cache.dtype,
                           .vocabulary = footprint.vocabulary,
                           .width = footprint.width,
                           .token_bytes = footprint.token_bytes};
  network.transformer = [loaded = LoadedModel(config.build, weights)](const Batch& batch,
                                                                      const Tensor& /*segments*/) {
    return loaded.model().last_hidden_state(loaded.forward(batch));
  };
  if (const std::int64_t labels = std::ssize(recipe.labels); labels > 0) {
    const Weights own =
        WeightsImpl::changed(stored, [&](WeightsImpl& impl) { impl.target.dtype = network.dtype; });
    network.heads.emplace_back(
        [score = nn::Linear(own / "score", footprint.width, labels, false)](const Tensor& x) {
          return score.forward(x, {.f32_output = true});
        });
  }
  return network;
}

/// Most encoders are published in f32 and served in f16, where the device is faster at that.
Weights encoder_weights(const std::function<Weights(const LoadTarget&)>& open, LoadTarget target) {
  if (Weights weights = open(target); target.dtype || weights.dtype() != DType::f32) return weights;
  target.dtype = Backend::of(target.device).compute_dtype(DType::f16);
  return open(target);
}

EmbeddingNetwork with_dense_modules(EmbeddingNetwork network, const EmbeddingRecipe& recipe,
                                    ModelSource& source) {
  for (const std::string& folder : recipe.modules.dense) {
    DenseModule dense = DenseModule::load(source, folder, network.dimensions, network.device);
    network.dimensions = dense.outputs();
    network.files.add(dense.file());
    network.heads.push_back(as_stage(std::move(dense)));
  }
  return network;
}

}  // namespace

EmbeddingNetwork EmbeddingNetwork::build(const EmbeddingRecipe& recipe, const Weights& weights) {
  EmbeddingNetwork network = std::visit(
      [&](const auto& config) { return assemble(recipe, config, weights); }, recipe.config);
  network.device = weights.device();
  network.files = files_of(weights);
  network.max_length = recipe.settings.max_length.value();
  network.pooling = recipe.modules.pooling.value();
  network.dimensions = network.pooling == Pooling::splade ? network.vocabulary : network.width;
  if (!recipe.labels.empty()) network.dimensions = std::ssize(recipe.labels);
  return network;
}

EmbeddingNetwork EmbeddingNetwork::load(const EmbeddingRecipe& recipe, ModelSource& source,
                                        const LoadTarget& target) {
  if (const auto* decoder = std::get_if<ModelConfig>(&recipe.config)) {
    return with_dense_modules(build(recipe, open_stored(source, *decoder, target)), recipe, source);
  }
  const auto open = [&, file = fetch_checkpoint(source)](const LoadTarget& to) {
    return map_weights(file, quote(source.name()), to);
  };
  return with_dense_modules(build(recipe, encoder_weights(open, target)), recipe, source);
}

EmbeddingNetwork EmbeddingNetwork::outline(const EmbeddingRecipe& recipe, ModelSource& source,
                                           const LoadTarget& target) {
  const auto open = [&, stored = read_stored_dtype(open_config(source))](const LoadTarget& to) {
    return unread(random_weights(stored, quote(source.name()), to));
  };
  const bool is_decoder = std::holds_alternative<ModelConfig>(recipe.config);
  return with_dense_modules(
      build(recipe, is_decoder ? open(target) : encoder_weights(open, target)), recipe, source);
}

}  // namespace wick
