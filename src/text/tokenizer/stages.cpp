#include "text/tokenizer/stages.h"

namespace wick::tokenization::stages {

Json plain(std::string_view type) { return {{"type", type}}; }

Json sequence(std::string_view list, const std::vector<Json>& stages) {
  return {{"type", "Sequence"}, {list, stages}};
}

Json replace(std::string_view kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

Json split(std::string_view pattern) {
  return {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}};
}

Json byte_level(bool use_regex) {
  return {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", use_regex}};
}

Json bytes_by_pattern(std::string_view pattern) {
  return sequence("pretokenizers", {split(pattern), byte_level(false)});
}

Json metaspace(std::string_view prepend_scheme) {
  return {{"type", "Metaspace"},
          {"replacement", "▁"},
          {"prepend_scheme", prepend_scheme},
          {"split", false}};
}

Json strip_spaces(int start, int stop) {
  return {{"type", "Strip"}, {"content", " "}, {"start", start}, {"stop", stop}};
}

Json piece_decoder(bool strips_prefix) {
  std::vector<Json> decoders = {replace("String", "▁", " "), plain("ByteFallback"), plain("Fuse")};
  if (strips_prefix) decoders.push_back(strip_spaces(1, 0));
  return sequence("decoders", decoders);
}

Json wrapping(const std::vector<Marker>& before, const std::vector<Marker>& after,
              int second_type_id) {
  Json stage = plain("TemplateProcessing");
  const auto wrap = [&](Json& layout, std::string_view text, int type_id) {
    const auto add = [&](std::string_view kind, std::string_view id) {
      layout.push_back(Json{{kind, {{"id", id}, {"type_id", type_id}}}});
    };
    for (const Marker& marker : before) add("SpecialToken", marker.first);
    add("Sequence", text);
    for (const Marker& marker : after) add("SpecialToken", marker.first);
  };
  wrap(stage["single"], "A", 0);
  wrap(stage["pair"], "A", 0);
  wrap(stage["pair"], "B", second_type_id);
  for (const std::vector<Marker>* side : {&before, &after}) {
    for (const auto& [token, id] : *side) stage["special_tokens"][token]["ids"] = Json::array({id});
  }
  return stage;
}

Json roberta(const Marker& start, const Marker& end, bool trim_offsets, bool add_prefix_space) {
  return {{"type", "RobertaProcessing"},
          {"cls", start},
          {"sep", end},
          {"trim_offsets", trim_offsets},
          {"add_prefix_space", add_prefix_space}};
}

}  // namespace wick::tokenization::stages
