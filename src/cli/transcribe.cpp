#include <cmath>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "core/fail.h"
#include "core/files.h"
#include "engine/speech/speech_model.h"
#include "engine/stopwatch.h"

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

}  // namespace

void run(const TranscribeCommand& command) {
  // All that can be refused is, before the weights are fetched.
  const bool is_piped =
      command.file == "-" || command.file == "/dev/stdin" || std::filesystem::is_fifo(command.file);
  const std::string piped = is_piped ? read_input(command.file) : "";
  AudioStream audio =
      is_piped ? open_audio_bytes(piped, "the piped input") : open_audio(command.file);
  if (std::error_code ignored;
      command.output && std::filesystem::equivalent(command.file, *command.output, ignored)) {
    fail("{}: the transcript would replace the recording; name another file",
         quote(*command.output));
  }
  if (command.output) check_writable(*command.output);
  set_num_threads(command.model.threads);
  const Device device = Device::open(command.model.device);
  const auto source = ModelSource::open(command.model.name, hub_options(command.model));
  SpeechRecipe recipe = SpeechRecipe::read(*source);
  recipe.tokens.check(command.options);
  SpeechModel model(std::move(recipe), *source, {device, command.model.dtype});

  const TranscriptFormat format = format_for(command);
  const std::string name = std::filesystem::path(command.file).filename().string();
  TranscribeOptions options = command.options;
  options.timestamps |= format == TranscriptFormat::srt || format == TranscriptFormat::vtt;
  options.on_progress = [&](double done, double seconds) {
    const auto whole = [](double time) { return static_cast<std::int64_t>(std::ceil(time)); };
    report_progress({"transcribing", name, whole(done), whole(seconds), "s"});
  };
  const Stopwatch stopwatch;
  const Transcript transcript = model.transcribe(std::move(audio), options);
  report(fmt::format("transcribed {:.1f} s in {:.2f} s; {}", transcript.duration,
                     stopwatch.seconds(),
                     transcript.segments.empty() ? "no speech was heard"
                                                 : "the language is " + transcript.language));

  if (command.output) write_file(*command.output, format_transcript(transcript, format));
  if (!command.output || command.json) print(format_transcript(transcript, format));
}

}  // namespace wick::cli
