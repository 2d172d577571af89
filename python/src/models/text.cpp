#include <nanobind/stl/filesystem.h>

#include "binding.h"
#include "wick/chat.h"
#include "wick/tokenizer.h"

namespace wick::python {
namespace {

using JsonObjects = nb::typed<nb::sequence, nb::any>;

std::string chat_request(const JsonObjects& messages, const std::optional<JsonObjects>& tools,
                         bool add_generation_prompt) {
  nb::dict request;
  request["messages"] = messages;
  request["add_generation_prompt"] = add_generation_prompt;
  if (tools) request["tools"] = *tools;
  return nb::cast<std::string>(call_python("json", "dumps", request));
}

}  // namespace

void bind_text(nb::module_& m) {
  nb::class_<Tokenizer>(m, "Tokenizer", "Text to ids and back. Threads may share one.")
      .def(
          "__init__",
          [](Tokenizer* self, const std::filesystem::path& model, const std::string& revision) {
            new (self) Tokenizer(model.string(), {.revision = revision});
          },
          "model"_a, nb::kw_only(), "revision"_a = "main", WithoutGil(),
          "`model` is a hub id, a folder or a tokenizer.json.")
      .def(
          "encode",
          [](const Tokenizer& self, std::string_view text, bool add_special_tokens) {
            return self.encode(text, {add_special_tokens});
          },
          "text"_a, "add_special_tokens"_a = true, WithoutGil())
      .def(
          "decode",
          [](const Tokenizer& self, const std::vector<TokenId>& ids, bool skip_special_tokens) {
            return self.decode(ids, {skip_special_tokens});
          },
          "ids"_a, "skip_special_tokens"_a = false, WithoutGil())
      .def("token_to_id", &Tokenizer::token_to_id, "token"_a)
      .def_prop_ro("vocab_size", &Tokenizer::vocab_size);

  nb::class_<ChatTemplate>(m, "ChatTemplate", "From a conversation to a model's prompt.")
      .def(
          "__init__",
          [](ChatTemplate* self, const std::filesystem::path& model, const std::string& revision) {
            new (self) ChatTemplate(model.string(), {.revision = revision});
          },
          "model"_a, nb::kw_only(), "revision"_a = "main", WithoutGil(),
          "`model` is a hub id or a folder.")
      .def(
          "encode",
          [](const ChatTemplate& self, const Tokenizer& tokenizer, const JsonObjects& messages,
             const std::optional<JsonObjects>& tools, bool add_generation_prompt) {
            const std::string json = chat_request(messages, tools, add_generation_prompt);
            const GilRelease released;
            return self.encode_request(tokenizer, json);
          },
          "tokenizer"_a, "messages"_a, nb::kw_only(), "tools"_a = nb::none(),
          "add_generation_prompt"_a = true,
          "The prompt's ids. Messages and tools are as in OpenAI's API, and give no special "
          "tokens.")
      .def(
          "render",
          [](const ChatTemplate& self, const JsonObjects& messages,
             const std::optional<JsonObjects>& tools, bool add_generation_prompt) {
            const std::string json = chat_request(messages, tools, add_generation_prompt);
            const GilRelease released;
            return self.render_request(json);
          },
          "messages"_a, nb::kw_only(), "tools"_a = nb::none(), "add_generation_prompt"_a = true,
          "The same prompt as text, to be read.");
}

}  // namespace wick::python
