#include "cli/serve_flags.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <map>

#include "cli/shared_flags.h"
#include "core/environment.h"
#include "core/fail.h"
#include "io/ascii.h"
#include "server/model_server.h"
#include "text/tokenizer/unicode.h"

namespace wick::cli {
namespace {

constexpr CountRange kRequestCounts{1, server::kMaxRequestCount};

template <typename Value>
Value choose(const std::string& text, const std::map<std::string, Value>& choices,
             std::string_view expected) {
  const auto found = choices.find(ascii::lower(text));
  if (found == choices.end()) fail("expected {}, found {}", expected, quote(text));
  return found->second;
}

bool parse_switch(const std::string& text) {
  return choose<bool>(text,
                      {{"true", true},
                       {"1", true},
                       {"yes", true},
                       {"on", true},
                       {"false", false},
                       {"0", false},
                       {"no", false},
                       {"off", false}},
                      "true or false");
}

LogLevel parse_log_level(const std::string& text) {
  using enum LogLevel;
  // Of a list such as "info,hyper=warn", the rest is about TEI's own modules.
  const std::string level = text.substr(0, text.find(','));
  return choose<LogLevel>(level.substr(level.find('=') + 1),
                          {{"off", quiet},
                           {"error", quiet},
                           {"warn", quiet},
                           {"warning", quiet},
                           {"info", requests},
                           {"debug", all_requests},
                           {"trace", all_requests}},
                          "off, error, warn, info, debug or trace");
}

std::string parse_prompt(const std::string& text) {
  if (!tokenization::is_utf8(text)) fail("must be UTF-8");
  return text;
}

/// A folder may have an equals sign in its own name.
NamedAdapter parse_named_adapter(const std::string& text) {
  const std::size_t sign = text.find('=');
  std::error_code ignored;
  if (sign == std::string::npos || std::filesystem::exists(text, ignored))
    return {.source = parse_nonempty(text)};
  if (sign == 0 || sign + 1 == text.size())
    fail("expected [NAME=]FOLDER_OR_ID, found {}", quote(text));
  return {text.substr(0, sign), text.substr(sign + 1)};
}

/// A path or a URL may have an equals sign of its own.
NamedModel parse_named_model(const std::string& text) {
  const std::size_t sign = text.find_first_of("=/\\");
  std::error_code ignored;
  const bool is_path = std::filesystem::exists(text, ignored) ||
                       std::filesystem::exists(text.substr(0, text.rfind(':')), ignored);
  if (sign == std::string::npos || text[sign] != '=' || is_path)
    return {.source = parse_nonempty(text)};
  if (sign == 0 || sign + 1 == text.size()) fail("expected [NAME=]MODEL, found {}", quote(text));
  return {text.substr(0, sign), text.substr(sign + 1)};
}

/// For a flag that takes a list, with commas or spaces.
auto append_to(std::vector<std::string>& items, std::string (*parse)(std::string_view)) {
  return [&items, parse](std::string_view list) {
    while (!list.empty()) {
      const std::string_view item = list.substr(0, list.find_first_of(", "));
      list.remove_prefix(std::min(item.size() + 1, list.size()));
      if (!item.empty()) items.push_back(parse(item));
    }
  };
}

template <typename Target, typename Parse>
auto store(Target& target, Parse parse) {
  return [&target, parse](const std::string& text) { target = parse(text); };
}

template <typename Count = std::int64_t>
auto count_in(CountRange range) {
  return [range](const std::string& text) { return static_cast<Count>(parse_count(text, range)); };
}

void ignore_value(const std::string& /*text*/) {}

/// A flag that an environment variable can stand in for, as all of TEI's.
struct ServeFlag {
  enum class Form : std::uint8_t { value, repeated, toggle };

  std::string names;
  /// Null if there is none.
  const char* variable;
  std::string placeholder;
  /// Without one, the flag is not listed.
  std::string help;
  /// It may refuse the value with an Error. A bare toggle gives it "true".
  std::function<void(const std::string&)> take;
  Form form = Form::value;
};

/// The flags point into the command.
std::vector<ServeFlag> serve_flags(ServeCommand& command) {
  using Form = ServeFlag::Form;
  ServeOptions& options = command.options;
  return {
      {"-m,--model,--model-id,model", "MODEL_ID", "MODEL",
       "A Hugging Face id, a folder or a weight file, perhaps after NAME=; required, and "
       "repeatable",
       [&](const std::string& text) {
         command.model.name = command.models.emplace_back(parse_named_model(text)).source;
       },
       Form::repeated},
      {"--adapter", nullptr, "[NAME=]ADAPTER",
       "A LoRA adapter's folder or id, which a request's model chooses; repeatable",
       [&](const std::string& text) {
         command.model.adapters.push_back(parse_named_adapter(text));
       },
       Form::repeated},
      {"--revision", "REVISION", "NAME", "A branch, tag or commit on the hub (default: main)",
       [&](const std::string& text) {
         command.revision = command.model.revision = parse_nonempty(text);
       }},
      {"--dtype", "DTYPE", "NAME", "auto (default), f32, f16 or bf16, or float32 and so on",
       store(command.model.dtype, parse_dtype)},
      {"--served-model-name", "SERVED_MODEL_NAME", "NAME",
       "What answers call the model (default: its hub id, or its path's last name)",
       store(options.model_name, parse_nonempty)},
      {"--hf-token,--hf-api-token", "HF_API_TOKEN", "TOKEN", "In place of HF_TOKEN",
       store(command.hub_token, server::checked_key)},
      // The hub client reads HF_TOKEN and HUGGINGFACE_HUB_CACHE by itself.
      {"--huggingface-hub-cache", nullptr, "FOLDER",
       "In place of HF_HUB_CACHE or HUGGINGFACE_HUB_CACHE",
       store(command.hub_cache, parse_nonempty)},

      // Shells and containers set HOSTNAME, and must not open the server to the network by that.
      {"--host,--hostname", nullptr, "ADDRESS",
       "Where to listen (default: 127.0.0.1); 0.0.0.0 or :: is everywhere",
       store(options.host, parse_nonempty)},
      {"-p,--port", "PORT", "N", "0 takes any free port (default: 3000)",
       store(options.port, count_in<std::uint16_t>({0, 65535}))},
      {"--api-key", "API_KEY", "KEY", "Requests have to send it as a bearer token, or as x-api-key",
       store(options.api_key, server::checked_key)},
      {"--cors-allow-origin", "CORS_ALLOW_ORIGIN", "ORIGIN",
       "Let that site's pages call the server, or any with *; may be repeated",
       append_to(options.cors_origins, server::checked_origin), Form::repeated},
      {"--allow-host", "ALLOW_HOST", "NAME",
       "Answer to that name in a Host header, or to any with *; may be repeated",
       append_to(options.allowed_hosts, server::checked_host_name), Form::repeated},
      {"--drain-timeout", nullptr, "SECONDS",
       "How long running requests get after SIGTERM (default: 30)",
       store(options.drain_timeout, count_in<std::chrono::seconds>({0, server::kMaxDrainSeconds}))},

      {"--payload-limit", "PAYLOAD_LIMIT", "SIZE",
       "The largest body (default: 2MB; for /v1/embeddings and /v1/rerank, 8MiB; for speech, "
       "26MiB)",
       store(options.payload_limit, parse_size)},
      {"--max-concurrent-requests", "MAX_CONCURRENT_REQUESTS", "N",
       "The most inputs or replies that run and wait together (default: 512)",
       store(options.max_concurrent_requests, count_in(kRequestCounts))},
      {"--max-client-batch-size", "MAX_CLIENT_BATCH_SIZE", "N",
       "The most inputs or replies in one request (default: 32; for /v1/embeddings and /v1/rerank, "
       "2048)",
       [&](const std::string& text) {
         command.max_bulk_inputs = options.max_client_batch_size =
             parse_count(text, kRequestCounts);
       }},
      {"--max-batch-requests", "MAX_BATCH_REQUESTS", "N",
       "The most inputs in a batch (default: any), replies (up to 256) or recordings (16)",
       store(options.max_batch_requests, count_in(kRequestCounts))},
      {"--max-batch-tokens", "MAX_BATCH_TOKENS", "N",
       "The most tokens in a batch (default: 16384), or in a step of generation",
       store(options.max_batch_tokens, count_in({1, EmbeddingModel::kMaxBatchTokens}))},
      {"--tokenization-workers", "TOKENIZATION_WORKERS", "N",
       "Threads that parse and tokenize (default: one for each core)",
       store(options.workers, count_in<int>({1, server::kMaxWorkers}))},

      {"--pooling", "POOLING", "NAME", "cls, mean, last-token or splade, in place of the model's",
       store(command.pooling, parse_pooling)},
      {"--dense-path", "DENSE_PATH", "FOLDER", "The one dense module of the model to use",
       store(command.dense_path, parse_nonempty)},
      {"--default-prompt", "DEFAULT_PROMPT", "TEXT", "Goes before inputs that name no prompt",
       store(command.default_prompt, parse_prompt)},
      {"--default-prompt-name", "DEFAULT_PROMPT_NAME", "NAME", "The same, from the model's prompts",
       store(command.default_prompt_name, parse_nonempty)},
      {"--auto-truncate", "AUTO_TRUNCATE", "BOOL",
       "Cut long inputs of embedding models rather than refuse them (default: true)",
       store(command.auto_truncate, parse_switch), Form::toggle},

      {"--log-level", "LOG_LEVEL", "NAME", "info (default) logs requests, and warn does not",
       store(command.log_level, parse_log_level)},
      {"--json-output", "JSON_OUTPUT", "BOOL", "Log in JSON (default: false)",
       store(command.json_log, parse_switch), Form::toggle},

      {"--otlp-endpoint", "OTLP_ENDPOINT", "URL", "Refused, as wick exports no traces",
       [](const std::string&) {
         fail("wick exports no traces; leave this out, and use /metrics");
       }},
      // These change no answer.
      {"--otlp-service-name", nullptr, "NAME", "", ignore_value},
      {"--prometheus-port", nullptr, "N", "", ignore_value},
      {"--uds-path", nullptr, "PATH", "", ignore_value},
      {"--disable-spans", nullptr, "BOOL", "", ignore_value, Form::toggle},
  };
}

}  // namespace

void add_flags(Syntax& syntax, ServeCommand& command) {
  add_decoder_flags(syntax, command.model);
  add_template_flag(syntax, command.model);
  add_sampling_flags(syntax, command.options.defaults);
  std::vector<std::pair<Flag, ServeFlag>> with_variables;
  for (const ServeFlag& flag : serve_flags(command)) {
    // TEI's form of a shared flag takes its place.
    syntax.remove(flag.names.substr(0, flag.names.find(',')));
    Flags flags = flag.help.empty() ? syntax.unlisted()
                                    : syntax.under("Server (a name in brackets is a variable)");
    const std::string help =
        flag.variable ? fmt::format("{} [{}]", flag.help, flag.variable) : flag.help;
    const bool toggles = flag.form == ServeFlag::Form::toggle;
    const auto take = [=](const std::string& text) {
      flag.take(toggles && text.empty() ? "true" : text);
    };
    const Flag added = flags.value(flag.names, flag.placeholder, help, take);
    if (toggles) added.imply("true");
    if (flag.form == ServeFlag::Form::repeated) added.allow_repeats();
    if (flag.variable) with_variables.emplace_back(added, flag);
  }
  // Some versions of CLI11 would pass over a variable whose value is wrong.
  syntax.check_finally([with_variables] {
    for (const auto& [added, flag] : with_variables) {
      const std::optional<std::string> text = env(flag.variable);
      try {
        if (text && !added.is_given()) flag.take(*text);
      } catch (const Error& error) {
        fail("{}: {}", flag.variable, error.what());
      }
    }
  });
}

}  // namespace wick::cli
