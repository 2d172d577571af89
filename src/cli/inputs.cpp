#include "cli/inputs.h"

#include "cli/console.h"
#include "cli/terminal.h"
#include "core/fail.h"
#include "core/files.h"
#include "core/os/system.h"

namespace wick::cli {

std::string read_input(const std::string& path) {
  if (path != "-" && path != "/dev/stdin") return read_file(path, kMaxInputBytes);
  if (!os::is_terminal(stdin)) return read_standard_input(kMaxInputBytes);
  const TerminalInput terminal;
  std::string text;
  for (std::string piece; !(piece = TerminalInput::read()).empty();) text += piece;
  return text;
}

std::string read_prompt(const PromptFlags& prompt) {
  return prompt.file ? read_input(*prompt.file) : prompt.text.value_or("");
}

std::string_view without_line_end(std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

HubOptions hub_options(const ModelFlags& model) {
  return {.revision = model.revision,
          .on_progress = [](std::string_view file, std::int64_t done, std::int64_t total) {
            report_progress({"downloading", file, done, total});
          }};
}

GeneratorOptions generator_options(const ModelFlags& model, const SharedRanks& ranks) {
  return {.hub = hub_options(model),
          .device = ranks ? std::optional(ranks->device()) : std::nullopt,
          .dtype = model.dtype,
          .context = model.context,
          .kv_memory = model.kv_memory,
          .quantization = model.quantization,
          .adapter = model.adapter,
          .adapters = model.adapters,
          .chat_template = model.chat_template,
          .kv_dtype = model.kv_dtype,
          .gpu_memory = model.gpu_memory,
          .draft = model.draft.value_or("auto"),
          .draft_tokens = model.draft_tokens};
}

GeneratorLoader open_model(const ModelFlags& model, const SharedRanks& ranks) {
  return {model.name, generator_options(model, ranks), model.device, ranks};
}

std::vector<Message> first_turn(const std::optional<std::string>& system, const std::string& text) {
  if (!system) return {{"user", text}};
  return {{"system", *system}, {"user", text}};
}

}  // namespace wick::cli
