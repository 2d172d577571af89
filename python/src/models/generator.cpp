#include "wick/generator.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>

#include <array>

#include "binding.h"
#include "core/fail.h"
#include "models/family.h"
#include "models/reply_settings.h"
#include "wick/model_parts.h"

// What wick/_generator.py builds Generator on.
namespace wick::python {
namespace {

using Chat = std::vector<Message>;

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
             std::optional<std::function<void(std::string_view)>> on_text,
             std::optional<std::function<void(ReplyEvent)>> on_event,
             const std::string& json_schema, const std::vector<Tool>& tools,
             const std::string& tool_choice, bool parallel_tool_calls,
             const std::optional<std::string>& reasoning_effort,
             const std::optional<std::string>& adapter) {
            const auto* one = std::get_if<std::string>(&stop);
            new (self) ReplySettings{{max_tokens, temperature, top_k, top_p, min_p, repeat_penalty,
                                      seed, one != nullptr ? std::vector{*one} : std::get<1>(stop),
                                      ignore_eos, std::move(on_text).value_or(nullptr), nullptr,
                                      std::move(on_event).value_or(nullptr), json_schema, tools,
                                      tool_choice, parallel_tool_calls,
                                      reasoning_effort.value_or(""), adapter.value_or("")}};
            self->options.cancel = &self->is_cancelled;
          },
          nb::kw_only(), "max_tokens"_a = none, "temperature"_a = none, "top_k"_a = none,
          "top_p"_a = none, "min_p"_a = none, "repeat_penalty"_a = none, "seed"_a = none,
          "stop"_a = nb::tuple(), "ignore_eos"_a = false, "on_text"_a = none, "on_event"_a = none,
          "json_schema"_a = "", "tools"_a = nb::tuple(), "tool_choice"_a = "auto",
          "parallel_tool_calls"_a = true, "reasoning_effort"_a = none, "adapter"_a = none)
      .def("cancel", [](ReplySettings& self) { self.is_cancelled = true; });
}

void bind_chat_parts(nb::module_& m) {
  using Text = std::string;
  nb::class_<Tool>(m, "_Tool").def(nb::init<Text, Text, Text, bool>());
  nb::class_<ToolCall>(m, "ToolCall", "A model's call of a tool.")
      .def(nb::init<Text, Text, Text>(), "name"_a, "arguments"_a, "id"_a = "")
      .def_ro("name", &ToolCall::name)
      .def_ro("arguments", &ToolCall::arguments, "A JSON object, as the model wrote it.")
      .def_ro("id", &ToolCall::id)
      .def("__repr__", [](const ToolCall& self) {
        return fmt::format("ToolCall({}, {})", quote(self.name), quote(self.arguments));
      });
  nb::class_<Message>(m, "_Message")
      .def(nb::init<Text, Text, std::vector<ToolCall>, Text, Text, Text>());
}

void bind_reply_event(nb::module_& m) {
  using Kind = ReplyEvent::Kind;
  static constexpr std::array kKinds{"text", "reasoning", "call", "done"};
  const auto kind = [](const ReplyEvent& self) {
    return kKinds.at(static_cast<std::size_t>(self.kind));
  };
  nb::class_<ReplyEvent>(m, "ReplyEvent", "The next piece of a reply.")
      .def_prop_ro("kind", kind, R"("text", "reasoning", "call" or "done".)")
      .def_ro("text", &ReplyEvent::text, "More of the content or of the reasoning.")
      .def_prop_ro("call",
                   [](const ReplyEvent& self) {
                     return self.kind == Kind::call ? std::optional(self.call) : std::nullopt;
                   })
      .def_prop_ro("finish_reason",
                   [](const ReplyEvent& self) {
                     return self.kind == Kind::done ? std::optional(to_string(self.finish_reason))
                                                    : std::nullopt;
                   })
      .def_ro("index", &ReplyEvent::index, "Which prompt of a batch it answers.")
      .def("__repr__", [kind](const ReplyEvent& self) {
        return fmt::format("ReplyEvent({}, {}, index={})", kind(self), quote(self.text),
                           self.index);
      });
}

nb::typed<nb::dict, nb::str, nb::any> assistant_message(const Completion& reply) {
  nb::dict message;
  message["role"] = "assistant";
  message["content"] = reply.content;
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  nb::list calls;
  for (const ToolCall& call : reply.tool_calls) {
    nb::dict function;
    function["name"] = call.name;
    function["arguments"] = call.arguments;
    nb::dict entry;
    entry["id"] = call.id;
    entry["type"] = "function";
    entry["function"] = function;
    calls.append(entry);
  }
  if (!reply.tool_calls.empty()) message["tool_calls"] = calls;
  return message;
}

void bind_completion(nb::module_& m) {
  nb::class_<Completion>(m, "Completion", "A reply. As a string, it is its text.")
      .def_ro("text", &Completion::text, "All that the model wrote.")
      .def_ro("content", &Completion::content, "The text without reasoning and calls.")
      .def_ro("reasoning", &Completion::reasoning)
      .def_ro("tool_calls", &Completion::tool_calls)
      .def_prop_ro("message", assistant_message, "The assistant's turn, to go on with the chat.")
      .def_ro("tokens", &Completion::tokens, "The new tokens.")
      .def_ro("logprobs", &Completion::logprobs, "Theirs, before temperature and penalties.")
      .def_ro("prompt_tokens", &Completion::prompt_tokens)
      .def_ro("cached_tokens", &Completion::cached_tokens)
      .def_ro("drafted_tokens", &Completion::drafted_tokens)
      .def_ro("accepted_tokens", &Completion::accepted_tokens)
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
  bind_chat_parts(m);
  bind_reply_event(m);
  bind_settings(m);
  bind_completion(m);
  nb::class_<Generator>(m, "_Generator")
      .def(
          "__init__",
          [](Generator* self, const std::filesystem::path& model, const std::string& revision,
             const DeviceChoice& device, std::optional<DType> dtype, std::int64_t context,
             std::int64_t kv_memory, const std::string& quantization,
             const std::filesystem::path& adapter,
             const std::vector<std::pair<std::string, std::string>>& adapters,
             const std::filesystem::path& chat_template, const SharedFamily& family,
             const std::string& kv_dtype, std::int64_t gpu_memory, const std::string& draft,
             std::int64_t draft_tokens) {
            GeneratorOptions options{{revision}, {},           dtype, context,
                                     kv_memory,  quantization, family};
            options.adapter = adapter.string();
            options.chat_template = chat_template;
            options.kv_dtype = kv_dtype;
            options.gpu_memory = gpu_memory;
            options.draft = draft;
            options.draft_tokens = draft_tokens;
            for (const auto& [name, source] : adapters) options.adapters.push_back({name, source});
            if (device) options.device = device_of(device);
            new (self) Generator(model.string(), options);
          },
          "model"_a, "revision"_a, "device"_a.none(), "dtype"_a.none(), "context"_a, "kv_memory"_a,
          "quantization"_a, "adapter"_a, "adapters"_a, "chat_template"_a, "family"_a.none(),
          "kv_dtype"_a, "gpu_memory"_a, "draft"_a, "draft_tokens"_a, WithoutGil())
      .def_static(
          "from_weights",
          [](const nb::object& build, const Weights& weights,
             const std::optional<Tokenizer>& tokenizer, const std::vector<TokenId>& end_tokens,
             const std::optional<ChatTemplate>& chat_template, std::int64_t context,
             std::int64_t kv_memory, const std::string& kv_dtype, const std::string& draft,
             std::int64_t draft_tokens) {
            const ModelParts parts{builder_of(build), weights, tokenizer, end_tokens,
                                   chat_template};
            const GilRelease released;
            return Generator(parts, {.context = context,
                                     .kv_memory = kv_memory,
                                     .kv_dtype = kv_dtype,
                                     .draft = draft,
                                     .draft_tokens = draft_tokens});
          })
      .def(
          "generate",
          [](Generator& self, const std::vector<std::string>& prompts,
             const ReplySettings& settings) {
            return self.generate_batch(prompts, settings.options);
          },
          WithoutGil())
      .def(
          "generate",
          [](Generator& self, const std::vector<std::vector<TokenId>>& prompts,
             const ReplySettings& settings) {
            return self.generate_batch(prompts, settings.options);
          },
          WithoutGil())
      .def(
          "chat",
          [](Generator& self, const std::vector<Chat>& chats, const ReplySettings& settings) {
            return self.chat_batch(chats, settings.options);
          },
          WithoutGil())
      .def_prop_ro("tokenizer", &Generator::tokenizer, nb::rv_policy::copy)
      .def_prop_ro("context", &Generator::context);
}

}  // namespace wick::python
