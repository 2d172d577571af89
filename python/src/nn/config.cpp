#include "wick/config.h"

#include <nanobind/stl/filesystem.h>

#include "nn/arguments.h"
#include "wick/rope.h"

// What a model reads from its config.json.
namespace wick::python {
namespace {

void bind_numbers(nb::class_<Config>& config) {
  using Integer = std::int64_t;
  const auto none = nb::none();
  const auto [least, most] = Config::kAnySize;
  const auto [lowest, highest] = Config::kAnyNumber;
  config
      .def(
          "integer",
          [](const Config& self, std::string_view key, std::optional<Integer> fallback, Integer min,
             Integer max) { return self.integer(key, {min, max}, fallback); },
          "key"_a, "default"_a = none, nb::kw_only(), "min"_a = least, "max"_a = most,
          "A key that is left out gives `default`, and is an error without one.")
      .def(
          "number",
          [](const Config& self, std::string_view key, std::optional<double> fallback, double min,
             double max) { return self.number(key, {min, max}, fallback); },
          "key"_a, "default"_a = none, nb::kw_only(), "min"_a = lowest, "max"_a = highest,
          "As `integer`, for any number.")
      .def(
          "integers",
          [](const Config& self, std::string_view key, Integer min, Integer max) {
            return self.integers(key, {min, max});
          },
          "key"_a, nb::kw_only(), "min"_a = least, "max"_a = most,
          "A key that is left out gives an empty list, and a lone value a list of one.")
      .def(
          "numbers",
          [](const Config& self, std::string_view key, double min, double max) {
            return self.numbers(key, {min, max});
          },
          "key"_a, nb::kw_only(), "min"_a = lowest, "max"_a = highest, "As `integers`.");
}

void bind_config_class(nb::module_& m) {
  nb::class_<Config> config(m, "Config",
                            "An object in a model's config.json. Every value is checked as it is "
                            "read. A null counts as a key that is left out.");
  bind_numbers(config);
  config.def_static("open", &Config::open, "path"_a)
      .def_static("parse", &Config::parse, "json"_a)
      .def("__contains__", &Config::has, "key"_a)
      .def("keys", &Config::keys)
      .def("is_null", &Config::is_null, "key"_a, "Whether the key is there, and null.")
      .def("is_object", &Config::is_object, "key"_a)
      .def("is_list", &Config::is_list, "key"_a)
      .def("is_text", &Config::is_text, "key"_a)
      .def("flag", &Config::flag, "key"_a, "default"_a)
      .def("text", &Config::text, "key"_a, "default"_a)
      .def("texts", &Config::texts, "key"_a, "As `integers`.")
      .def("object", &Config::object, "key"_a, "An empty one if the key is left out.")
      .def("list", &Config::list, "key"_a, "For lists in lists: with the keys \"0\", \"1\"...")
      .def(
          "activation",
          [](const Config& self, std::string_view key, std::string_view fallback) {
            return name_of(self.activation(key, activation_named(fallback))).value_or(fallback);
          },
          "key"_a, "default"_a, "From transformers' name for it to the one that layers take.")
      .def("refuse", &Config::refuse, "key"_a, "complaint"_a,
           nb::sig("def refuse(self, key: str, complaint: str) -> typing.NoReturn"),
           "Raises \"<file>: <key> <complaint>\".");
}

void bind_scalings(const nb::class_<Rope>& rope) {
  using Floats = std::vector<float>;
  nb::class_<Rope::Unscaled>(rope, "Unscaled").def(nb::init<>());
  nb::class_<Rope::Linear>(rope, "Linear", "Slows every frequency by `factor`.")
      .def(nb::init<double>(), "factor"_a);
  nb::class_<Rope::Llama3>(rope, "Llama3", "Slows the frequencies that turn seldom.")
      .def(nb::init<double, double, double, double>(), "factor"_a, "original_context"_a,
           "low_turns"_a, "high_turns"_a);
  nb::class_<Rope::Yarn>(rope, "Yarn", "YaRN, which also scales the rotated vectors.")
      .def(nb::init<double, double, double, double, double, bool>(), "factor"_a,
           "original_context"_a, "low_turns"_a, "high_turns"_a, "magnitude"_a = 1.0,
           "truncate"_a = true);
  nb::class_<Rope::Factors>(rope, "Factors", "Slows each frequency by a factor of its own.")
      .def(nb::init<Floats>(), "factors"_a);
  nb::class_<Rope::Long>(rope, "Long", "LongRoPE: other factors beyond the original context.")
      .def(nb::init<Floats, Floats, std::int64_t, double>(), "short_factors"_a, "long_factors"_a,
           "original_context"_a, "magnitude"_a = 1.0);
  nb::class_<Rope::Dynamic>(rope, "Dynamic", "Beyond the original context, theta grows.")
      .def(nb::init<double, std::int64_t>(), "factor"_a, "original_context"_a);
}

void bind_rope(nb::module_& m) {
  using Scaling = decltype(Rope::scaling);
  nb::class_<Rope> rope(m, "Rope", "Rotary position embedding, for `nn.RotaryEmbedding`.");
  bind_scalings(rope);
  const RopeDefaults defaults;
  rope.def(
          "__init__",
          [](Rope* self, double theta, const std::optional<Scaling>& scaling,
             std::optional<std::int64_t> turning) {
            new (self) Rope{theta, scaling.value_or(Scaling()), turning};
          },
          "theta"_a = defaults.theta, nb::kw_only(), "scaling"_a = nb::none(),
          "turning"_a = nb::none(), "Only `turning` leading elements of a head turn, if given.")
      .def_static(
          "read",
          [](const Config& config, std::int64_t head_dim, double theta, std::int64_t context,
             const std::string& layer_type, bool may_be_partial) {
            return Rope::read(config, head_dim, {theta, context, layer_type, may_be_partial});
          },
          "config"_a, "head_dim"_a, nb::kw_only(), "theta"_a = defaults.theta,
          "context"_a = defaults.context, "layer_type"_a = defaults.layer_type,
          "may_be_partial"_a = defaults.may_be_partial,
          "In any of transformers' spellings. `theta` and `context` hold where the config is "
          "silent, and `layer_type` chooses in a family with a rope for each.")
      .def_ro("theta", &Rope::theta)
      .def_ro("turning", &Rope::turning);
}

}  // namespace

void bind_config(nb::module_& m) {
  bind_config_class(m);
  bind_rope(m);
}

}  // namespace wick::python
