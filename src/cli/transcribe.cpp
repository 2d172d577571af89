#include <cmath>
#include <exception>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"
#include "core/files.h"
#include "core/stopwatch.h"
#include "io/output_guard.h"
#include "tasks/transcribe/speech_model.h"

namespace wick::cli {
namespace {

TranscriptFormat format_for(const TranscribeCommand& command) {
  if (command.json) return TranscriptFormat::json;
  if (command.format) return *command.format;
  const std::string file = command.output.value_or("");
  if (file.ends_with(".srt")) return TranscriptFormat::srt;
  if (file.ends_with(".vtt")) return TranscriptFormat::vtt;
  return file.ends_with(".json") ? TranscriptFormat::json : TranscriptFormat::text;
}

/// Of two words without a flag the first is the model, and a single one is the file.
void add_model_and_file(Syntax& syntax, TranscribeCommand& command) {
  const std::string help = "A Whisper model: a Hugging Face id, or a folder";
  add_model_flags(syntax, command.model, help);
  syntax.remove("--model");
  Flags flags = syntax.under("Model");
  const Flag named = flags.parsed("-m,--model", "MODEL", command.model.name, parse_nonempty, help);
  const auto first = std::make_shared<std::string>();
  flags.parsed("model", "MODEL", *first, parse_nonempty, "In place of --model");
  flags.parsed("file", "FILE", command.file, parse_nonempty,
               "WAV, FLAC, Ogg, MP3, M4A, MP4, WebM or the like; - is standard input");
  syntax.check_finally([&command, named, first] {
    if (first->empty() || named.is_given() == !command.file.empty())
      fail("give one model and one file");
    (named.is_given() ? command.file : command.model.name) = *first;
  });
}

}  // namespace

void add_flags(Syntax& syntax, TranscribeCommand& command) {
  add_model_and_file(syntax, command);
  TranscribeOptions& options = command.options;
  Flags flags = syntax.under("Speech");
  flags.text("--language", "CODE", options.language,
             "What is spoken, such as de, or auto (default: the model's own, else auto)");
  flags.on_or_off("--translate,!--no-translate",
                  "Write English, whatever is spoken, or not (default: as the model does)",
                  [&](bool is_on) { options.translate = is_on; });
  flags.text("-p,--prompt", "TEXT", options.prompt, "Text that suggests names and spellings");
  flags.number("--temperature", options.temperature, {0, 2},
               "For sampling (default: 0, and higher where the text is poor)");
  flags.parsed("--seed", "N", options.seed, parse_seed, "For temperatures above 0 (default: 0)");
  Flags output = syntax.under("Output");
  output.parsed("--format", "NAME", command.format, parse_transcript_format,
                "text, srt, vtt or json (default: as the output file ends, else text)");
  output.toggle("--timestamps", options.timestamps,
                "Time the segments of a recording of up to 30 s too");
  output.toggle("--word-timestamps", options.word_timestamps, "Time each word, in the JSON");
  output.parsed("-o,--output", "FILE", command.output, parse_nonempty, "Write to this file");
}

void run(const TranscribeCommand& command) {
  // All that can be refused is, before the weights are fetched.
  const TranscriptFormat format = format_for(command);
  if (command.options.word_timestamps && format != TranscriptFormat::json) {
    throw UsageError("--word-timestamps needs --format json, as no other format has words");
  }
  const bool is_piped =
      command.file == "-" || command.file == "/dev/stdin" || std::filesystem::is_fifo(command.file);
  if (command.output) {
    check_spares(*command.output, is_piped ? "/dev/stdin" : command.file, "the recording");
    check_output(*command.output, kTextOutput);
  }
  const std::string piped = is_piped ? read_input(command.file) : "";
  AudioStream audio = is_piped ? open_audio_bytes(piped, "the piped input", whisper::kSampleRate)
                               : open_audio(command.file, whisper::kSampleRate);
  set_num_threads(command.model.threads);
  const Device device = Device::open(command.model.device);
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  SpeechRecipe recipe = SpeechRecipe::read(*source);
  recipe.check(command.options);
  if (command.output) check_spares(*command.output, *source);
  SpeechModel model(std::move(recipe), *source, {device, command.model.dtype});

  const std::string name = std::filesystem::path(command.file).filename().string();
  TranscribeOptions options = command.options;
  options.timestamps |= format == TranscriptFormat::srt || format == TranscriptFormat::vtt;
  options.on_progress = [&](double done, double seconds) {
    const auto whole = [](double time) { return static_cast<std::int64_t>(std::ceil(time)); };
    report_progress({"transcribing", name, whole(done), whole(seconds), "s"});
  };
  const Stopwatch stopwatch;
  Transcript transcript;
  std::exception_ptr damage;
  try {
    transcript = model.transcribe(std::move(audio), options);
  } catch (const DamagedAudio& error) {
    transcript = error.transcript();
    damage = std::current_exception();
  }
  report(fmt::format("transcribed {:.1f} s in {:.2f} s; {}", transcript.duration,
                     stopwatch.seconds(),
                     transcript.segments.empty() ? "no speech was heard"
                                                 : "the language is " + transcript.language));

  if (command.output) write_file(*command.output, format_transcript(transcript, format));
  if (!command.output || command.json) print(format_transcript(transcript, format));
  if (damage) std::rethrow_exception(damage);
}

}  // namespace wick::cli
