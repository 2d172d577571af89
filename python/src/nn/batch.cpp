#include <array>

#include "core/fail.h"
#include "nn/arguments.h"

namespace wick::python {
namespace {

void bind_batch_class(nb::module_& m) {
  nb::class_<LentBatch> batch(
      m, "Batch",
      "The tokens of several sequences, packed without padding. Its tensors are on the model's "
      "device, and are int32 unless stated. One from the engine lasts only for its step.");
  const auto tensor = [&](const char* name, Tensor Batch::* field, const char* doc) {
    batch.def_prop_ro(name, [field](const LentBatch& self) { return (*self).*field; }, doc);
  };
  const auto optional = [&](const char* name, Tensor Batch::* field, const char* doc) {
    batch.def_prop_rw(
        name, [field](const LentBatch& self) { return or_none((*self).*field); },
        [field](LentBatch& self, const OptionalTensor& x) {
          self.changed().*field = or_undefined(x);
        },
        nb::for_setter("value"_a.none()), doc);
  };
  tensor("ids", &Batch::ids, "[tokens].");
  tensor("positions", &Batch::positions, "[tokens].");
  tensor("query_offsets", &Batch::query_offsets,
         "[sequences + 1]: sequence b owns the tokens from offsets[b] to offsets[b + 1].");
  tensor("sequence_lengths", &Batch::sequence_lengths,
         "[tokens]: the length of each token's sequence, with its chunks that are still to come.");
  optional("embeddings", &Batch::embeddings,
           "Float [tokens, width]: what stands in for the ids' embeddings, as media do.");
  optional("slots", &Batch::slots, "[sequences]: which entry of each State is a sequence's own.");
  optional("source", &Batch::source, "What `Model.encode` gave, in a step with new sources.");
  optional("source_offsets", &Batch::source_offsets, "Where each of those starts, and the end.");
  batch
      .def_prop_ro(
          "kind",
          [](const LentBatch& self) {
            constexpr std::array kNames{"whole", "prefill", "decode", "verify"};
            return kNames.at(static_cast<std::size_t>((*self).kind));
          },
          "\"whole\" sequences without a cache, as in training, or a step of the engine: "
          "\"prefill\", \"decode\" or \"verify\".")
      .def_prop_ro(
          "max_queries", [](const LentBatch& self) { return (*self).max_queries; },
          "No sequence has more tokens in this batch.")
      .def_static(
          "of", [](const Tensor& ids) { return LentBatch(Batch::of(ids)); }, "ids"_a, WithoutGil(),
          "Whole sequences, from [sequences, tokens] ids.")
      .def_static(
          "pack",
          [](const std::vector<std::vector<std::int32_t>>& sequences, const DeviceChoice& device) {
            return LentBatch(Batch::pack(sequences, device_of(device)));
          },
          "sequences"_a, "device"_a = nb::none(), WithoutGil(), "Whole sequences of any lengths.");

  using Paging = Batch::Paging;
  constexpr auto kCopy = nb::rv_policy::copy;
  nb::class_<Paging>(batch, "Paging", "Where one group of Pages lies in the cache.")
      .def_ro("rows", &Paging::rows, kCopy, "[tokens]: page * 64 + offset, or -1 to store nothing.")
      .def_ro("block_table", &Paging::block_table, kCopy, "[sequences, pages].")
      .def_ro("lengths", &Paging::lengths, kCopy, "[sequences], with this batch's tokens.");
}

/// The methods that Pages and State have alike.
template <typename Kept>
nb::class_<Kept> bind_kept(nb::module_& m, const char* name, const char* doc, const char* data_doc,
                           const char* write_doc) {
  return nb::class_<Kept>(m, name, doc)
      .def(
          "data", [](const Kept& self, const LentBatch& batch) { return self.data(*batch); },
          "batch"_a, data_doc)
      .def(
          "write",
          [](const Kept& self, const LentBatch& batch, const Tensor& values) {
            self.write(*batch, values);
          },
          "batch"_a, "values"_a, WithoutGil(), write_doc);
}

}  // namespace

const Batch& LentBatch::operator*() const {
  if (batch_.kind != Batch::Kind::whole && loan_.expired()) {
    fail("the Batch was kept past its step; use the one that forward is given");
  }
  return batch_;
}

Batch& LentBatch::changed() {
  operator*();
  return batch_;
}

void bind_batch(nb::module_& m) {
  bind_batch_class(m);
  bind_kept<Pages>(m, "Pages", "A paged cache, from `Weights.pages`. Layers may share it.",
                   "[pages, 64, *row], for all sequences. Unwritten rows hold anything.",
                   "Stores [tokens, *row] at the batch's positions.")
      .def(
          "paging", [](const Pages& self, const LentBatch& batch) { return self.paging(*batch); },
          "batch"_a, "Where the batch's sequences lie in `data`.");
  using ScanStep = std::function<std::pair<Tensor, Tensor>(Tensor, Tensor)>;
  bind_kept<State>(m, "State",
                   "Recurrent state, from `Weights.state`: a tensor for each sequence, which "
                   "starts as zeros.",
                   "[slots, *shape], for a kernel that goes by `Batch.slots` itself.",
                   "Stores [sequences, *shape], as it is after the batch's tokens.")
      .def(
          "read", [](const State& self, const LentBatch& batch) { return self.read(*batch); },
          "batch"_a, WithoutGil(), "[sequences, *shape], from before the batch's tokens.")
      .def(
          "sequences",
          [](const State& self, const LentBatch& batch) {
            const fast::Sequences own = self.sequences(*batch);
            const auto given = [](const Tensor& x) {
              return x.defined() ? OptionalTensor(x) : std::nullopt;
            };
            return SequencesFields(own.offsets, own.max_tokens, given(own.states), given(own.slots),
                                   given(own.token_slots));
          },
          "batch"_a, "For `fast.causal_conv` and `fast.linear_attention`, which read and write it.")
      .def(
          "scan",
          [](const State& self, const LentBatch& batch, const Tensor& x, const ScanStep& step) {
            return self.scan(*batch, x, step);
          },
          "batch"_a, "x"_a, "step"_a, WithoutGil(),
          "Runs a recurrence over [tokens, ...], and stores where it ends. `step(state, x)` takes "
          "one token of each sequence, and gives the new state and the output.");
}

}  // namespace wick::python
