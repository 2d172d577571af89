#include "wick/language_model.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "engine/cache_plan.h"
#include "ops/arguments.h"
#include "tasks/generate/generator_loader.h"
#include "wick/ops.h"

namespace wick {
namespace {

/// A batch's tokens are numbered in i32.
constexpr std::int64_t kMaxBatchTokens = std::numeric_limits<std::int32_t>::max();

/// Sequences of one length. It is made on the device, so the host does not wait.
Batch rectangular_batch(const Tensor& ids, Device device) {
  const std::int64_t length = ids.size(1);
  const std::int64_t total = ids.numel();
  return {
      .ids = ids.to(device).flatten(),
      .positions = arange(length, DType::i32, device).expand(ids.shape()).flatten().contiguous(),
      .query_offsets = arange(0, total + 1, length, DType::i32, device),
      .max_queries = length,
      .sequence_lengths = full({total}, length, DType::i32, device)};
}

/// The decoder's tokens are packed, and the adapter sees them as the batch that it was given.
Linear::Term as_term(const LanguageModel::Adapter& adapter, const std::string& name,
                     const Shape& result) {
  return [&adapter, name, result](const Tensor& x) {
    const Tensor term = adapter(x.reshape({result[0], result[1], x.size(-1)}));
    Arguments check(name);
    check("the input", x);
    check("the adapter's result", term).real().shape(result, "[batch, tokens, out_features]");
    return term.flatten(0, 1);
  };
}

}  // namespace

struct LanguageModel::Impl {
  Impl(const GeneratorLoader& loader, const Weights& weights, const Decoder::Footprint& footprint)
      : text(loader.text()),
        device(weights.device()),
        dtype(footprint.cache.dtype),
        max_tokens(footprint.max_context),
        decoder(loader.config(), weights) {
    decoder.for_each_linear([&](const std::string& prefix, const Linear& linear) {
      for (std::size_t part = 0; part < linear.names().size(); ++part) {
        const Tensor& weight = linear.weights()[part];
        projections.push_back({prefix + linear.names()[part], weight.size(1), weight.size(0)});
      }
    });
  }

  /// A decoder is handles to its weights, so a copy is cheap, and calls do not disturb each other.
  Decoder adapted(const Adapters& adapters, const Shape& batch) const {
    for (const auto& entry : adapters) {
      if (std::ranges::count(projections, entry.first, &Projection::name) == 0) {
        fail("LanguageModel: there is no projection {}; they have names such as {}",
             quote(entry.first), quote(projections.front().name));
      }
      if (!entry.second) fail("LanguageModel: the adapter of {} is empty", entry.first);
    }
    Decoder copy = decoder;
    copy.for_each_linear([&](const std::string& prefix, Linear& linear) {
      for (std::size_t part = 0; part < linear.names().size(); ++part) {
        const auto found = adapters.find(prefix + linear.names()[part]);
        if (found == adapters.end()) continue;
        const Shape result = {batch[0], batch[1], linear.weights()[part].size(0)};
        linear.set_term(part, as_term(found->second, found->first, result));
      }
    });
    return copy;
  }

  TextFiles text;
  Device device;
  DType dtype;
  std::int64_t max_tokens;
  Decoder decoder;
  std::vector<Projection> projections;
};

LanguageModel::LanguageModel(std::string_view model, const LanguageModelOptions& options) {
  GeneratorLoader loader(model, {.hub = options.hub,
                                 .device = options.device,
                                 .dtype = options.dtype,
                                 .quantization = options.quantization});
  const Weights weights = loader.open_weights();
  const Decoder::Footprint footprint = Decoder::survey(loader.config(), weights);
  // Throws unless the weights fit in memory.
  plan_cache(footprint, 1, {}, weights.memory_before());
  impl_ = std::make_shared<const Impl>(loader, weights, footprint);
}

Tensor LanguageModel::forward(const Tensor& ids, const Adapters& adapters) const {
  const Argument argument("LanguageModel", "ids", ids);
  argument.dtype_in({DType::i64, DType::i32}).shape({kAnySize, kAnySize}, "[batch, tokens]");
  if (ids.numel() == 0 || ids.numel() > kMaxBatchTokens || ids.size(1) > impl_->max_tokens) {
    argument.reject(fmt::format("have 1 to {} tokens in a sequence, and at most {} in all",
                                impl_->max_tokens, kMaxBatchTokens),
                    fmt::format("is {}", ids.shape()));
  }
  const Decoder decoder = impl_->adapted(adapters, ids.shape());
  const Tensor output = decoder.forward(rectangular_batch(ids, impl_->device));
  return decoder.logits(output).view({ids.size(0), ids.size(1), -1});
}

const std::vector<LanguageModel::Projection>& LanguageModel::projections() const {
  return impl_->projections;
}
const Tokenizer& LanguageModel::tokenizer() const { return impl_->text.tokenizer(); }
Device LanguageModel::device() const { return impl_->device; }
DType LanguageModel::dtype() const { return impl_->dtype; }

}  // namespace wick
