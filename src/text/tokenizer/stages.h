#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/json.h"
#include "wick/tokenizer.h"

// Stages as tokenizer.json spells them, which is the form that every other file is brought into.
namespace wick::tokenization::stages {

using Marker = std::pair<std::string, TokenId>;

/// A stage with its default options.
Json plain(std::string_view type);
Json sequence(std::string_view list, const std::vector<Json>& stages);
/// `kind` is "String" or "Regex".
Json replace(std::string_view kind, std::string_view pattern, std::string_view content);
/// Isolates the matches.
Json split(std::string_view pattern);
Json byte_level(bool use_regex);
Json bytes_by_pattern(std::string_view pattern);
/// Marks spaces, without splitting at them.
Json metaspace(std::string_view prepend_scheme);
Json strip_spaces(int start, int stop);
/// Turns SentencePiece's markers back into spaces, and its byte tokens into bytes.
Json piece_decoder(bool strips_prefix);
/// Puts the markers around each text.
Json wrapping(const std::vector<Marker>& before, const std::vector<Marker>& after,
              int second_type_id = 1);
Json roberta(const Marker& start, const Marker& end, bool trim_offsets, bool add_prefix_space);

}  // namespace wick::tokenization::stages
