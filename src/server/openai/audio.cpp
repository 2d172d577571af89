#include "server/openai/audio.h"

#include <atomic>
#include <charconv>

#include "core/fail.h"
#include "io/ascii.h"
#include "server/generation/wire.h"
#include "server/http/multipart.h"
#include "server/openai/errors.h"
#include "server/workers.h"
#include "tasks/transcribe/transcript_formats.h"

namespace wick::server::openai {
namespace {

/// OpenAI takes recordings of 25 MiB, and the form needs some room around one.
constexpr std::size_t kMaxFormBytes = std::size_t{26} << 20;

constexpr std::size_t kMaxAudioPromptBytes = 64 << 10;

struct AudioRequest {
  std::string file;
  TranscribeOptions options;
  /// Nothing for the plain JSON, which has only the text.
  std::optional<TranscriptFormat> format;
};

[[noreturn]] void refuse_part(const FormPart& part, std::string_view expected) {
  throw ApiError(400,
                 fmt::format("{} must be {}, but is {}", part.name, expected, quote(part.content)),
                 part.name);
}

std::optional<TranscriptFormat> read_transcript_format(const FormPart& part) {
  if (part.content == "json") return std::nullopt;
  if (part.content == "verbose_json") return TranscriptFormat::json;
  if (part.content == "text") return TranscriptFormat::text;
  if (part.content == "srt") return TranscriptFormat::srt;
  if (part.content == "vtt") return TranscriptFormat::vtt;
  refuse_part(part, "json, verbose_json, text, srt or vtt");
}

/// Nothing unless all of the field is such a number.
template <typename Number>
std::optional<Number> number_in(const FormPart& part) {
  Number value{};
  const std::string text(part.content);
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, value);
  return rest == end && error == std::errc() ? std::optional(value) : std::nullopt;
}

/// For OpenAI, 0 lets the temperature rise where the text is poor.
std::optional<float> read_audio_temperature(const FormPart& part) {
  const float value = number_in<float>(part).value_or(-1);
  if (value >= 0 && value <= 1) return value > 0 ? std::optional(value) : std::nullopt;
  refuse_part(part, "a number from 0 to 1");
}

std::uint64_t read_audio_seed(const FormPart& part) {
  const std::optional<std::int64_t> seed = number_in<std::int64_t>(part);
  if (!seed) refuse_part(part, "an integer of 64 bits");
  return static_cast<std::uint64_t>(*seed);
}

/// A field that is unknown, or would not change the result, is passed over.
void read_audio_field(const FormPart& part, AudioRequest& request) {
  TranscribeOptions& options = request.options;
  // The items of a list come as `name[]`.
  const std::string name = part.name.substr(0, part.name.find('['));
  if (name == "language" || name == "languages") {
    if (name == "languages" && !options.language.empty() && options.language != part.content) {
      refuse_part(part, "the only language");
    }
    options.language = part.content;
  } else if (name == "prompt" || name == "keywords") {
    if (options.prompt.size() + part.content.size() > kMaxAudioPromptBytes) {
      refuse_part(part, "at most 64 KiB long");
    }
    options.prompt.append(options.prompt.empty() ? "" : " ").append(part.content);
  } else if (name == "response_format") {
    request.format = read_transcript_format(part);
  } else if (name == "temperature") {
    options.temperature = read_audio_temperature(part);
  } else if (name == "seed") {
    options.seed = read_audio_seed(part);
  } else if (name == "timestamp_granularities" && part.content != "segment") {
    if (part.content != "word") refuse_part(part, "segment or word");
    options.word_timestamps = true;
  } else if (name == "stream" && ascii::lower(part.content) != "false" && part.content != "0") {
    refuse_part(part, "false");
  } else if ((name == "include" && part.content == "logprobs") ||
             name.starts_with("known_speaker_")) {
    refuse_part(part, "left out");
  }
}

AudioRequest read_audio_request(const HttpRequest& http) {
  AudioRequest request;
  bool has_file = false;
  for (const FormPart& part : parse_form(http.header("Content-Type"), http.body)) {
    if (part.name == "file") {
      request.file = part.content;
      has_file = true;
    } else if (!part.content.empty()) {  // Forms send the fields that were left blank too.
      read_audio_field(part, request);
    }
  }
  if (!has_file) throw ApiError(400, "file is required", "file");
  if (request.options.word_timestamps && request.format != TranscriptFormat::json) {
    throw ApiError(400, "response_format must be verbose_json for the timestamps of words",
                   "response_format");
  }
  request.options.timestamps = request.format && request.format != TranscriptFormat::text;
  return request;
}

/// Makes a refusal of what `work` throws.
auto blaming(const char* field, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw ApiError(400, without_folders(error.what()), field);
  }
}

HttpResponse answer_audio(SpeechModel& model, const AudioRequest& request) {
  AudioStream audio =
      blaming("file", [&] { return open_audio_bytes(request.file, "file", whisper::kSampleRate); });
  const Transcript transcript = model.transcribe(std::move(audio), request.options);
  if (!request.format)
    return {.body = fmt::format(R"({{"text":{}}})", json_string(transcript.text))};
  HttpResponse response{.body = format_transcript(transcript, *request.format)};
  if (request.format != TranscriptFormat::json) {
    response.content_type = request.format == TranscriptFormat::vtt ? "text/vtt; charset=utf-8"
                                                                    : "text/plain; charset=utf-8";
  }
  return response;
}

/// A status of 200 would hide the loss, so what was heard goes beside the error.
HttpResponse refuse_damaged(const DamagedAudio& damage) {
  HttpResponse response = refuse({400, damage.what(), "file"});
  response.body.insert(response.body.rfind('}'),
                       R"(,"text":)" + json_string(damage.transcript().text));
  return response;
}

void submit_audio(SpeechModel& model, Workers& queue, AudioRequest request,
                  const std::shared_ptr<Exchange>& exchange) {
  const SpeechTokens& tokens = model.recipe().tokens;
  blaming("language", [&] { tokens.check(request.options); });
  if (request.options.word_timestamps) {
    blaming("timestamp_granularities[]", [&] { model.recipe().aligner.check(); });
  }
  blaming("prompt", [&] { tokens.tokenizer.encode(request.options.prompt); });
  const auto gone = std::make_shared<std::atomic<bool>>(false);
  exchange->on_disconnect([gone] { *gone = true; });
  request.options.on_progress = [gone](double, double) {
    if (*gone) fail("the client has gone");
  };
  const bool taken = queue.offer([&model, request = std::move(request), exchange] {
    try {
      exchange->respond(answer_audio(model, request));
    } catch (const DamagedAudio& damage) {
      exchange->respond(refuse_damaged(damage));
    } catch (const ApiError& error) {
      exchange->respond(refuse(error));
    } catch (const std::exception& error) {
      exchange->respond(refuse({500, error.what()}));
    }
  });
  if (!taken) throw ApiError(429, "the server is overloaded; try again later");
}

}  // namespace

std::vector<Route> audio_routes(SpeechModel& model, std::size_t max_waiting) {
  require_audio_libraries();
  // Each thread decodes its own file, and takes the steps of all if no other does.
  const auto queue = std::make_shared<Workers>(static_cast<int>(model.slots()), max_waiting);
  const auto post = [&](std::string path, bool translate) {
    const auto handle = [&model, queue, translate](const HttpRequest& http,
                                                   const std::shared_ptr<Exchange>& exchange) {
      AudioRequest request = read_audio_request(http);
      request.options.translate = translate;
      submit_audio(model, *queue, std::move(request), exchange);
    };
    return Route{.method = "POST",
                 .path = std::move(path),
                 .handle = handle,
                 .refuse = refuse,
                 .takes_form = true,
                 .max_body_bytes = kMaxFormBytes};
  };
  return {post("/v1/audio/transcriptions", false), post("/v1/audio/translations", true)};
}

}  // namespace wick::server::openai
