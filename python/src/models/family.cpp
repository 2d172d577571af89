#include "models/family.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "engine/loaded_model.h"
#include "nn/arguments.h"
#include "tasks/generate/benchmark.h"

// Models that are written in Python. The engine calls them on any thread, and without the GIL.
namespace wick::python {
namespace {

constexpr auto kMediaKinds = std::to_array<std::string_view>({"text", "audio", "image"});

/// What a model raised. A caller in Python gets the exception itself. A server tells its clients
/// `what`, which unlike nanobind's holds no traceback with the host's paths.
class ModelError : public std::runtime_error {
 public:
  explicit ModelError(nb::handle raised)
      : runtime_error(nb::cast<std::string>(call_python("wick._model", "describe", raised))),
        raised_(shared(raised)) {}

  void raise() const { PyErr_SetObject(nb::handle(raised_.get()).type().ptr(), raised_.get()); }

 private:
  SharedObject raised_;
};

template <typename Work>
auto with_gil(const Work& work) {
  const GilAcquire gil;
  try {
    return work();
  } catch (const nb::python_error& error) {
    throw ModelError(error.value());
  }
}

Model::Traits traits_of(nb::handle model) {
  using Source = std::tuple<std::string, std::int64_t, std::int64_t>;
  const auto [context, has_last_position, source] =
      nb::cast<std::tuple<std::int64_t, bool, std::optional<Source>>>(model.attr("_traits"));
  Model::Traits traits{.context = context, .has_last_position = has_last_position};
  if (!source) return traits;
  const auto& [name, length, positions] = *source;
  const auto kind = std::ranges::find(kMediaKinds, name);
  if (kind == kMediaKinds.end()) {
    fail("the model's source must be one of {}, but is {}", listed(kMediaKinds), quote(name));
  }
  traits.source = {static_cast<Media::Kind>(kind - kMediaKinds.begin()), length, positions};
  return traits;
}

class PythonModel final : public Model {
 public:
  explicit PythonModel(nb::handle model) : Model(traits_of(model)), model_(shared(model)) {}

  Tensor forward(const Batch& batch) const override {
    const LentBatch::Loan loan = std::make_shared<char>();
    return call("forward", LentBatch(batch, loan));
  }
  Tensor logits(const Tensor& hidden) const override { return call("logits", Tensor(hidden)); }
  Tensor last_hidden_state(const Tensor& hidden) const override {
    return call("last_hidden_state", Tensor(hidden));
  }
  Tensor encode(std::span<const Media> media, const Batch& batch) const override {
    Tensors data(media.size());
    std::ranges::transform(media, data.begin(), &Media::data);
    return call("encode", std::move(data), LentBatch(batch));
  }

 private:
  /// The arguments are moved into Python objects, which the model may keep.
  template <typename... Args>
  Tensor call(const char* method, Args... args) const {
    return with_gil([&] {
      const nb::object function = nb::getattr(model_.get(), method);
      const nb::object result = call_python(function, std::move(args)...);
      if (nb::isinstance<Tensor>(result)) return nb::cast<Tensor>(result);
      nb::raise_type_error("the model's %s must return a wick.Tensor, but returns %s", method,
                           nb::inst_name(result).c_str());
    });
  }

  SharedObject model_;
};

template <typename... Args>
auto calling(nb::handle make) {
  return [make = shared(make)](const Args&... args) -> std::unique_ptr<Model> {
    return with_gil([&] {
      return std::make_unique<PythonModel>(
          call_python("wick._model", "build", nb::handle(make.get()), Args(args)...));
    });
  };
}

void translate_model_error(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ModelError& error) {
    error.raise();
  }
}

}  // namespace

SharedFamily family_of(nb::handle make) {
  return std::make_shared<const ModelFamily>(ModelFamily{calling<Config, Weights>(make)});
}

ModelBuilder builder_of(nb::handle make) { return calling<Weights>(make); }

void bind_family(nb::module_& m) {
  nb::register_exception_translator(translate_model_error);
  m.def(
      "_decode_speed",
      [](std::string_view config, const SharedFamily& family, std::string_view device,
         const std::string& quantization, std::int64_t prompt_tokens, std::int64_t new_tokens) {
        BenchmarkOptions options{.prompt_tokens = prompt_tokens, .new_tokens = new_tokens};
        options.generator.device = Device::open(device);
        options.generator.quantization = quantization;
        options.generator.family = family;
        return benchmark(config, options).decode_tokens_per_s;
      },
      "config"_a, "family"_a.none(), "device"_a, "quantization"_a, "prompt_tokens"_a,
      "new_tokens"_a, WithoutGil(), "The tokens per second that `wick bench` would give.");
}

}  // namespace wick::python
