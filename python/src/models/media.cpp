#include <nanobind/stl/filesystem.h>

#include "binding.h"
#include "core/fail.h"
#include "ops/arguments.h"
#include "tasks/image/image_recipe.h"
#include "wick/transcriber.h"

namespace wick::python {
namespace {

template <typename Model, typename Options>
void open_media_model(Model* self, const std::filesystem::path& model, const std::string& revision,
                      const DeviceChoice& device, std::optional<DType> dtype) {
  Options options{.hub = {revision}, .dtype = dtype};
  if (device) options.device = device_of(device);
  new (self) Model(model.string(), options);
}

Transcript transcribe_audio(Transcriber& self,
                            const std::variant<Tensor, std::filesystem::path>& audio,
                            int sample_rate, const std::optional<std::string>& language,
                            std::optional<bool> translate, bool timestamps, bool word_timestamps,
                            const std::string& prompt, std::optional<float> temperature,
                            std::uint64_t seed,
                            const std::optional<std::function<void(double, double)>>& on_progress) {
  const TranscribeOptions options{
      language.value_or(""),         translate,      timestamps, prompt, temperature, seed,
      on_progress.value_or(nullptr), word_timestamps};
  const auto* samples = std::get_if<Tensor>(&audio);
  if (samples == nullptr) return self.transcribe(std::get<std::filesystem::path>(audio), options);
  Argument("transcribe", "audio", *samples).real().shape({kAnySize}, "[samples]");
  return self.transcribe(samples->to_vector<float>(), sample_rate, options);
}

Tensor generate_image(
    ImageGenerator& self, std::string_view prompt,
    const std::optional<std::string>& negative_prompt, std::optional<std::int64_t> width,
    std::optional<std::int64_t> height, std::optional<std::int64_t> steps,
    std::optional<float> guidance, const std::optional<std::string>& scheduler,
    std::optional<std::uint64_t> seed, const OptionalTensor& noise,
    const std::optional<std::function<void(std::int64_t, std::int64_t)>>& on_progress) {
  ImageOptions options{negative_prompt,
                       width,
                       height,
                       steps,
                       guidance,
                       {},
                       seed,
                       or_undefined(noise),
                       on_progress.value_or(nullptr)};
  if (scheduler) options.scheduler = parse_image_scheduler(*scheduler);
  return self.generate(prompt, options);
}

void bind_transcript(nb::module_& m) {
  using Segment = Transcript::Segment;
  nb::class_<Transcript> transcript(m, "Transcript", "What was said. As a string, it is its text.");
  nb::class_<Segment>(transcript, "Segment")
      .def_ro("start", &Segment::start, "In seconds.")
      .def_ro("end", &Segment::end)
      .def_ro("text", &Segment::text)
      .def_ro("tokens", &Segment::tokens)
      .def_ro("avg_logprob", &Segment::avg_logprob)
      .def_ro("no_speech_prob", &Segment::no_speech_prob)
      .def_ro("temperature", &Segment::temperature)
      .def_ro("compression_ratio", &Segment::compression_ratio)
      .def_ro("seek", &Segment::seek)
      .def("__repr__", [](const Segment& self) {
        return fmt::format("Segment({:.2f}, {:.2f}, {})", self.start, self.end, quote(self.text));
      });
  using Word = Transcript::Word;
  nb::class_<Word>(transcript, "Word")
      .def_ro("start", &Word::start, "In seconds.")
      .def_ro("end", &Word::end)
      .def_ro("text", &Word::text)
      .def("__repr__", [](const Word& self) {
        return fmt::format("Word({:.2f}, {:.2f}, {})", self.start, self.end, quote(self.text));
      });
  transcript.def_ro("text", &Transcript::text)
      .def_ro("language", &Transcript::language)
      .def_ro("duration", &Transcript::duration)
      .def_ro("segments", &Transcript::segments)
      .def_ro("words", &Transcript::words, "Empty without `word_timestamps`.")
      .def("to_srt", &to_srt)
      .def("to_vtt", &to_vtt)
      .def("__str__", [](const Transcript& self) { return self.text; })
      .def("__repr__",
           [](const Transcript& self) { return fmt::format("Transcript({})", quote(self.text)); });
}

void translate_damaged_audio(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const DamagedAudio& damage) {
    const nb::handle kind(static_cast<PyObject*>(type));
    const nb::object error = kind(nb::steal(PyUnicode_DecodeFSDefault(damage.what())));
    error.attr("transcript") = nb::cast(damage.transcript(), nb::rv_policy::copy);
    PyErr_SetObject(kind.ptr(), error.ptr());
  }
}

void bind_damaged_audio(nb::module_& m) {
  const nb::handle type = PyErr_NewExceptionWithDoc(
      "wick._core.DamagedAudio", "Some of a file was lost. `transcript` has what was heard.",
      nb::object(m.attr("Error")).ptr(), nullptr);
  if (!type) throw nb::python_error();
  type.attr("transcript") = Transcript();  // The stub takes its type from this.
  m.attr("DamagedAudio") = type;
  nb::register_exception_translator(translate_damaged_audio, type.ptr());
}

}  // namespace

void bind_media(nb::module_& m) {
  const auto none = nb::none();
  bind_transcript(m);
  bind_damaged_audio(m);
  nb::class_<Transcriber>(m, "Transcriber", "A Whisper model.")
      .def("__init__", &open_media_model<Transcriber, TranscriberOptions>, "model"_a, nb::kw_only(),
           "revision"_a = "main", "device"_a = none, "dtype"_a = none, WithoutGil(),
           "`model` is a hub id, a folder or a weight file.")
      .def("transcribe", &transcribe_audio, "audio"_a, nb::kw_only(), "sample_rate"_a = 16000,
           "language"_a = none, "translate"_a = none, "timestamps"_a = false,
           "word_timestamps"_a = false, "prompt"_a = "", "temperature"_a = none, "seed"_a = 0,
           "on_progress"_a = none, WithoutGil(),
           "`audio` is a file, or one channel of samples at `sample_rate`.");
  nb::class_<ImageGenerator>(m, "ImageGenerator", "Stable Diffusion 1, 2 or XL.")
      .def("__init__", &open_media_model<ImageGenerator, ImageGeneratorOptions>, "model"_a,
           nb::kw_only(), "revision"_a = "main", "device"_a = none, "dtype"_a = none, WithoutGil(),
           "`model` is a hub id or a folder, in diffusers' layout.")
      .def("generate", &generate_image, "prompt"_a, nb::kw_only(), "negative_prompt"_a = none,
           "width"_a = none, "height"_a = none, "steps"_a = none, "guidance"_a = none,
           "scheduler"_a = none, "seed"_a = none, "noise"_a = none, "on_progress"_a = none,
           WithoutGil(), "[height, width, 3] in float32 on the CPU, from 0 to 1.");
  m.def("save_png", &save_png, "path"_a, "image"_a, WithoutGil(),
        "`image` is [height, width, 3], as floats from 0 to 1 or as uint8.");
}

}  // namespace wick::python
