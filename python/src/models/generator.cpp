#include "wick/generator.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "core/fail.h"

// What wick/_generator.py builds Generator on.
namespace wick::python {
namespace {

using Turns = std::vector<std::pair<std::string, std::string>>;

/// One call's options, and the flag that ends it from another thread.
struct ReplySettings {
  GenerateOptions options;
  std::atomic<bool> is_cancelled = false;
};

void bind_settings(nb::module_& m) {
  const auto none = nb::none();
  using OptionalFloat = std::optional<float>;
  nb::class_<ReplySettings>(m, "_ReplySettings")
      .def(
          "__init__",
          [](ReplySettings* self, std::optional<std::int64_t> max_tokens, OptionalFloat temperature,
             std::optional<int> top_k, OptionalFloat top_p, OptionalFloat min_p,
             OptionalFloat repeat_penalty, std::optional<std::uint64_t> seed,
             const std::variant<std::string, std::vector<std::string>>& stop, bool ignore_eos,
             std::optional<std::function<void(std::string_view)>> on_text) {
            const auto* one = std::get_if<std::string>(&stop);
            new (self) ReplySettings{{max_tokens, temperature, top_k, top_p, min_p, repeat_penalty,
                                      seed, one != nullptr ? std::vector{*one} : std::get<1>(stop),
                                      ignore_eos, std::move(on_text).value_or(nullptr)}};
            self->options.cancel = &self->is_cancelled;
          },
          nb::kw_only(), "max_tokens"_a = none, "temperature"_a = none, "top_k"_a = none,
          "top_p"_a = none, "min_p"_a = none, "repeat_penalty"_a = none, "seed"_a = none,
          "stop"_a = nb::tuple(), "ignore_eos"_a = false, "on_text"_a = none)
      .def("cancel", [](ReplySettings& self) { self.is_cancelled = true; });
}

void bind_completion(nb::module_& m) {
  nb::class_<Completion>(m, "Completion", "A reply. As a string, it is its text.")
      .def_ro("text", &Completion::text)
      .def_ro("tokens", &Completion::tokens, "The new tokens.")
      .def_ro("logprobs", &Completion::logprobs, "Theirs, before temperature and penalties.")
      .def_ro("prompt_tokens", &Completion::prompt_tokens)
      .def_ro("cached_tokens", &Completion::cached_tokens)
      .def_ro("prefill_seconds", &Completion::prefill_seconds)
      .def_ro("decode_seconds", &Completion::decode_seconds)
      .def_prop_ro("finish_reason",
                   [](const Completion& self) { return to_string(self.finish_reason); })
      .def("__str__", [](const Completion& self) { return self.text; })
      .def("__repr__", [](const Completion& self) {
        return fmt::format("Completion({}, finish_reason={})", quote(self.text),
                           to_string(self.finish_reason));
      });
}

}  // namespace

void bind_generator(nb::module_& m) {
  bind_settings(m);
  bind_completion(m);
  nb::class_<Generator>(m, "_Generator")
      .def(
          "__init__",
          [](Generator* self, const std::filesystem::path& model, const std::string& revision,
             const DeviceChoice& device, std::optional<DType> dtype, std::int64_t context,
             std::int64_t kv_memory, const std::string& quantization,
             const std::filesystem::path& adapter) {
            GeneratorOptions options{{revision}, {}, dtype, context, kv_memory, quantization};
            options.adapter = adapter.string();
            if (device) options.device = device_of(device);
            new (self) Generator(model.string(), options);
          },
          WithoutGil())
      .def(
          "generate",
          [](Generator& self, std::string_view prompt, const ReplySettings& settings) {
            return self.generate(prompt, settings.options);
          },
          WithoutGil())
      .def(
          "generate",
          [](Generator& self, const std::vector<TokenId>& prompt, const ReplySettings& settings) {
            return self.generate(prompt, settings.options);
          },
          WithoutGil())
      .def(
          "chat",
          [](Generator& self, const Turns& turns, const ReplySettings& settings) {
            std::vector<Message> messages;
            for (const auto& [role, content] : turns) messages.push_back({role, content});
            return self.chat(messages, settings.options);
          },
          WithoutGil())
      .def_prop_ro("tokenizer", &Generator::tokenizer, nb::rv_policy::copy)
      .def_prop_ro("context", &Generator::context);
}

}  // namespace wick::python
