#include "wick/embedder.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "core/fail.h"
#include "tasks/embed/outputs.h"
#include "tasks/embed/pooling.h"

namespace wick::python {
namespace {

using Texts = std::vector<std::string>;
using TextPairs = std::vector<std::pair<std::string, std::string>>;

void open_embedder(Embedder* self, const std::filesystem::path& model, const std::string& revision,
                   const DeviceChoice& device, std::optional<DType> dtype,
                   const std::optional<std::string>& pooling, std::int64_t max_batch_tokens) {
  EmbedderOptions options{.hub = {revision}, .dtype = dtype, .max_batch_tokens = max_batch_tokens};
  if (pooling) options.pooling = parse_pooling(*pooling);
  if (device) options.device = device_of(device);
  new (self) Embedder(model.string(), options);
}

Tensor encode_texts(Embedder& self, const std::variant<std::string, Texts>& texts,
                    const std::optional<std::string>& prompt_name, std::int64_t dimensions,
                    std::optional<bool> normalize, bool truncate) {
  const auto* one = std::get_if<std::string>(&texts);
  const auto rows = self.embed(one != nullptr ? Texts{*one} : std::get<Texts>(texts),
                               {prompt_name, dimensions, normalize, truncate});
  const Tensor matrix = as_matrix(rows, dimensions > 0 ? dimensions : self.dimensions());
  return one != nullptr ? matrix.squeeze(0) : matrix;
}

Tensor classify_texts(Embedder& self, const std::variant<Texts, TextPairs>& inputs, bool raw_scores,
                      bool truncate) {
  const ScoreOptions options{raw_scores, truncate};
  if (const auto* texts = std::get_if<Texts>(&inputs)) {
    return as_matrix(self.classify(*texts, options), std::ssize(self.labels()));
  }
  std::vector<TextPair> pairs;
  for (const auto& [first, second] : std::get<TextPairs>(inputs)) pairs.push_back({first, second});
  return as_matrix(self.classify_pairs(pairs, options), std::ssize(self.labels()));
}

std::vector<std::pair<std::size_t, float>> rerank_texts(Embedder& self, std::string_view query,
                                                        const Texts& texts, bool raw_scores,
                                                        bool truncate) {
  std::vector<std::pair<std::size_t, float>> ranking;
  for (const RankedText& text : self.rerank(query, texts, {raw_scores, truncate})) {
    ranking.emplace_back(text.index, text.score);
  }
  return ranking;
}

}  // namespace

void bind_embedder(nb::module_& m) {
  const auto none = nb::none();
  const auto raw_scores = "raw_scores"_a = false;
  const auto truncate = "truncate"_a = true;
  nb::class_<Embedder>(m, "Embedder", "An embedding model, a classifier or a reranker.")
      .def("__init__", &open_embedder, "model"_a, nb::kw_only(), "revision"_a = "main",
           "device"_a = none, "dtype"_a = none, "pooling"_a = none,
           "max_batch_tokens"_a = EmbedderOptions().max_batch_tokens, WithoutGil(),
           "`model` is a hub id, a folder or a weight file.")
      .def("encode", &encode_texts, "texts"_a, nb::kw_only(), "prompt_name"_a = none,
           "dimensions"_a = 0, "normalize"_a = none, truncate, WithoutGil(),
           "[texts, dimensions] in float32 on the CPU. One string gives one vector.")
      .def("classify", &classify_texts, "texts"_a, nb::kw_only(), raw_scores, truncate,
           WithoutGil(), "[texts, labels], for texts or for pairs of them.")
      .def("rerank", &rerank_texts, "query"_a, "texts"_a, nb::kw_only(), raw_scores, truncate,
           WithoutGil(), "The index and the score of each text, the best first.")
      .def_prop_ro("dimensions", &Embedder::dimensions)
      .def_prop_ro("labels", &Embedder::labels)
      .def_prop_ro("max_length", &Embedder::max_length);
}

}  // namespace wick::python
