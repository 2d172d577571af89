#include "tasks/prequantized/scheme_config.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.h"
#include "io/ascii.h"

namespace wick::prequantized {
namespace {

using Method = Scheme::Method;
using Offset = Coding::Offset;
constexpr std::int64_t kWhole = Coding::kWhole;

/// The key's text, in lower case, which has to be one of `choices`. The first is the default.
std::string one_of(const Config& json, std::string_view key,
                   std::initializer_list<std::string_view> choices) {
  const std::string text = json.text(key, *choices.begin());
  std::string choice = ascii::lower(text);
  if (std::ranges::count(choices, choice) == 0)
    json.unsupported(key, text, listed(choices, " or "));
  return choice;
}

void refuse_if_set(const Config& json, std::string_view key, std::string_view remedy) {
  if (!json.is_neutral(key, 0)) json.unsupported(key, "set", remedy);
}

int read_bits(const Config& json, std::string_view key, std::optional<int> fallback = {}) {
  const std::int64_t bits = json.integer(key, Config::kAnySize, fallback);
  if (bits != 4 && bits != 8) json.unsupported(key, std::to_string(bits), "4 or 8 bits");
  return static_cast<int>(bits);
}

/// The tools write -1 for a whole row.
std::int64_t read_group(const Config& json, std::string_view key,
                        std::optional<std::int64_t> fallback = {}) {
  return std::max(json.integer(key, {-1, limits::kWidth.max}, fallback), kWhole);
}

Coding read_fp8_blocks(const Config& json, std::string_view key, bool has_fp8_inputs) {
  const std::vector<std::int64_t> sizes = json.integers(key, limits::kWidth);
  if (sizes.size() != 2) json.refuse(key, "must list a block's rows and columns");
  return Coding::fp8(sizes[0], sizes[1], has_fp8_inputs);
}

/// `key` is where `modules` was found.
void add_rule(Scheme& scheme, const Config& json, std::string_view key, const std::string& modules,
              std::optional<Coding> coding) {
  try {
    scheme.rules.push_back({Modules(modules), coding});
  } catch (const Error& error) {
    json.refuse(key, fmt::format("has a bad pattern: {}", error.what()));
  }
}

/// One that so far only knows which modules are left in floats.
Scheme scheme_sparing(Method method, const Config& json) {
  Scheme scheme{method};
  for (const std::string_view key :
       {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules"}) {
    for (const std::string& name : json.texts(key)) add_rule(scheme, json, key, name, std::nullopt);
  }
  return scheme;
}

Scheme with_projections(Scheme scheme, const Coding& coding) {
  scheme.rules.push_back({Modules("Linear"), coding});
  return scheme;
}

Scheme read_fp8(const Config& json) {
  one_of(json, "fmt", {"e4m3", "float8_e4m3fn"});
  const bool has_fp8_inputs =
      one_of(json, "activation_scheme", {"dynamic", "static", "none"}) != "none";
  return with_projections(scheme_sparing(Method::fp8, json),
                          json.has("weight_block_size")
                              ? read_fp8_blocks(json, "weight_block_size", has_fp8_inputs)
                              : Coding::fp8(kWhole, kWhole, has_fp8_inputs));
}

Scheme read_fbgemm(const Config& json) {
  return with_projections(scheme_sparing(Method::fp8, json), Coding::fp8(1, kWhole, true));
}

Scheme read_gpt_oss(const Config& /*json*/) {
  return {Method::gpt_oss, {{Modules("experts"), Coding::mxfp4()}}};
}

Scheme read_awq(const Config& json) {
  one_of(json, json.spelling({"version", "format"}), {"gemm"});
  if (!json.flag("zero_point", true)) json.unsupported("zero_point", "false", "zero points");
  const std::string_view bits = json.spelling({"bits", "w_bit"});
  if (const std::int64_t width = json.integer(bits, Config::kAnySize, 4); width != 4)
    json.unsupported(bits, std::to_string(width), "4 bits");
  const std::int64_t group = read_group(json, json.spelling({"group_size", "q_group_size"}), 128);
  return with_projections(scheme_sparing(Method::awq, json),
                          Coding::integers(4, group, Offset::zero_point));
}

Scheme read_gptq(const Config& json) {
  refuse_if_set(json, "is_marlin_format", "GPTQ's own layout");
  refuse_if_set(json, "rotation", "weights that are not rotated");
  one_of(json, "pack_dtype", {"int32"});
  const Coding usual = Coding::integers(read_bits(json, "bits"),
                                        read_group(json, "group_size", 128), Offset::zero_point);
  Scheme scheme = scheme_sparing(Method::gptq, json);
  scheme.lowers_zero_points =
      one_of(json, json.spelling({"checkpoint_format", "format"}), {"gptq", "gptq_v2"}) == "gptq";
  scheme.has_act_order = json.flag("desc_act", false);
  // Each key is a regular expression: after "-:" of modules in floats, or else of exceptions.
  const Config dynamic = json.object("dynamic");
  for (const std::string& key : dynamic.keys()) {
    const bool spares = key.starts_with("-:");
    const std::string modules = "re:" + key.substr(spares || key.starts_with("+:") ? 2 : 0);
    std::optional<Coding> coding;
    if (!spares) {
      const Config own = dynamic.object(key);
      coding = Coding::integers(read_bits(own, "bits", usual.bits),
                                read_group(own, "group_size", usual.tile_columns), usual.offset);
    }
    add_rule(scheme, json, "dynamic", modules, coding);
  }
  return with_projections(std::move(scheme), usual);
}

/// One of compressed-tensors' `config_groups`.
Coding read_config_group(const Config& group) {
  const Config weights = group.object("weights");
  const int bits = read_bits(weights, "num_bits", 8);
  const bool is_integer = one_of(weights, "type", {"int", "float"}) == "int";
  const bool is_symmetric = weights.flag("symmetric", true);
  if (!is_integer && !is_symmetric) weights.unsupported("symmetric", "false", "symmetric floats");
  const std::int64_t size = read_group(weights, "group_size", kWhole);
  if (!is_integer && bits == 4) {
    if (size == Coding::kNvfp4Group) return Coding::nvfp4();
    if (size == Coding::kMxGroup) return Coding::mxfp4();
    weights.unsupported("group_size", std::to_string(size), "FP4 in groups of 16 or 32");
  }

  const Config inputs = group.object("input_activations");
  const bool has_fp8_inputs = !is_integer && inputs.text("type", "") == "float" &&
                              inputs.integer("num_bits", Config::kAnySize, 8) == 8;
  const std::string strategy = one_of(weights, "strategy", {"tensor", "channel", "group", "block"});
  const bool is_by_tensor = strategy == "tensor" && !weights.has("group_size");
  Coding coding = strategy == "block"
                      ? read_fp8_blocks(weights, "block_structure", has_fp8_inputs)
                      : Coding::fp8(is_by_tensor ? kWhole : 1, size, has_fp8_inputs);
  if (is_integer) {
    coding.code = Coding::Code::integer;
    coding.bits = bits;
    coding.offset = is_symmetric ? Offset::none : Offset::zero_point;
  }
  return coding;
}

/// The other orders change how weights are rounded, and not where they lie.
bool groups_by_act_order(const Config& weights) {
  if (!weights.is_text("actorder")) return weights.flag("actorder", false);
  const std::string order = one_of(weights, "actorder", {"weight", "static", "group", "dynamic"});
  return order == "group" || order == "dynamic";
}

Scheme read_compressed_tensors(const Config& json) {
  refuse_if_set(json, "transform_config", "weights that are not rotated");
  one_of(json.object("sparsity_config"), "format", {"dense"});
  Scheme scheme = scheme_sparing(Method::compressed_tensors, json);
  const Config groups = json.object("config_groups");
  std::optional<Coding> usual;
  std::optional<bool> has_act_order;
  for (const std::string& name : groups.keys()) {
    const Config group = groups.object(name);
    if (!group.has("weights")) continue;
    one_of(group.has("format") ? group : json, "format",
           {"pack-quantized", "float-quantized", "int-quantized", "naive-quantized",
            "nvfp4-pack-quantized", "mxfp4-pack-quantized", "mxfp8-quantized", "mixed-precision"});
    const Coding coding = read_config_group(group);
    if (coding.code == Coding::Code::integer && coding.tile_columns != kWhole)
      has_act_order = has_act_order.value_or(true) && groups_by_act_order(group.object("weights"));
    for (const std::string& target : group.texts("targets")) {
      if (target == "Linear") {
        usual = coding;
      } else {
        add_rule(scheme, group, "targets", target, coding);
      }
    }
  }
  scheme.has_act_order = has_act_order.value_or(false);
  // The groups that name their modules go first.
  return usual ? with_projections(std::move(scheme), *usual) : scheme;
}

Coding read_modelopt_algorithm(const Config& json) {
  constexpr std::int64_t kBlock = 128;
  static constexpr auto kAlgorithms = std::to_array<std::pair<std::string_view, Coding>>({
      {"FP8", Coding::fp8(kWhole, kWhole, true)},
      {"FP8_PER_CHANNEL_PER_TOKEN", Coding::fp8(1, kWhole, true)},
      {"FP8_PB_WO", Coding::fp8(kBlock, kBlock, false)},
      {"MXFP8", Coding::mxfp8()},
      {"NVFP4", Coding::nvfp4()},
      {"W4A16_NVFP4", Coding::nvfp4()},
      {"MXFP4", Coding::mxfp4()},
      {"W4A16_MXFP4", Coding::mxfp4()},
      {"W4A8_MXFP4_FP8", Coding::mxfp4()},
      {"W8A16", Coding::integers(8, kWhole, Offset::none)},
  });
  const std::string name = json.text("quant_algo", "");
  for (const auto& [known, coding] : kAlgorithms) {
    if (name == known) return coding;
  }
  json.unsupported("quant_algo", name,
                   listed(kAlgorithms, " or ", [](const auto& each) { return each.first; }));
}

Scheme read_modelopt(const Config& json) {
  if (json.is_object("quantization")) return read_modelopt(json.object("quantization"));
  Scheme scheme = scheme_sparing(Method::modelopt, json);
  // Then only the cache is quantized.
  if (!json.has("quant_algo")) return scheme;
  if (json.text("quant_algo", "") != "MIXED_PRECISION")
    return with_projections(std::move(scheme), read_modelopt_algorithm(json));
  const Config layers = json.object("quantized_layers");
  for (const std::string& name : layers.keys())
    add_rule(scheme, json, "quantized_layers", name, read_modelopt_algorithm(layers.object(name)));
  return scheme;
}

Coding read_mlx_coding(const Config& json) {
  const std::string mode = one_of(json, "mode", {"affine", "mxfp4", "nvfp4", "mxfp8"});
  if (mode == "mxfp4") return Coding::mxfp4();
  if (mode == "nvfp4") return Coding::nvfp4();
  if (mode == "mxfp8") return Coding::mxfp8();
  const int bits = read_bits(json, "bits");
  return Coding::integers(bits, json.integer("group_size", limits::kWidth), Offset::bias);
}

/// Beside the usual settings, it has those of each module that differs.
Scheme read_mlx(const Config& json) {
  Scheme scheme{Method::mlx};
  for (const std::string& key : json.keys()) {
    if (json.is_object(key)) add_rule(scheme, json, key, key, read_mlx_coding(json.object(key)));
  }
  scheme.rules.push_back({Modules("*"), read_mlx_coding(json)});
  return scheme;
}

}  // namespace

std::optional<Scheme> read_scheme(const Config& json) {
  struct Reader {
    std::string_view method;
    Scheme (*read)(const Config&);
  };
  static constexpr auto kReaders = std::to_array<Reader>({
      {"fp8", read_fp8},
      {"fbgemm_fp8", read_fbgemm},
      {"compressed-tensors", read_compressed_tensors},
      {"modelopt", read_modelopt},
      {"awq", read_awq},
      {"gptq", read_gptq},
      {"mxfp4", read_gpt_oss},
  });
  // MLX may keep the `quantization_config` of the model that it converted.
  if (const Config mlx = json.object("quantization"); !mlx.empty()) return read_mlx(mlx);
  const Config settings = json.object(json.spelling({"quantization_config", "compression_config"}));
  if (settings.empty())
    return json.is_object("text_config") ? read_scheme(json.object("text_config")) : std::nullopt;
  const bool is_modelopt = settings.object("producer").text("name", "") == "modelopt";
  const std::string method = is_modelopt ? "modelopt" : settings.text("quant_method", "");
  const auto* reader = std::ranges::find(kReaders, ascii::lower(method), &Reader::method);
  if (reader == kReaders.end())
    settings.unsupported("quant_method", method, listed(kReaders, " or ", &Reader::method));
  return reader->read(settings);
}

std::optional<Scheme> read_modelopt_file(const Config& json) { return read_modelopt(json); }

}  // namespace wick::prequantized
