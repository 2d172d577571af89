#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/embed/pooling.h"
#include "tasks/transcribe/transcript_formats.h"
#include "wick/config.h"
#include "wick/dtype.h"
#include "wick/tokenizer.h"

// The values of flags. Each parser throws an Error that says what it expected.
namespace wick::cli {

using NumberRange = Config::Range<double>;
using CountRange = Config::Range<std::int64_t>;

float parse_number(std::string_view text, NumberRange range);
std::int64_t parse_count(std::string_view text, CountRange range);
/// A number of tokens, or 0 for the model's own.
std::int64_t parse_context(std::string_view text);
std::uint64_t parse_seed(std::string_view text);
/// Bytes. As for dd, 2G and 2GiB count in 1024s, and 2GB in 1000s.
std::int64_t parse_size(std::string_view text);
/// Separated by commas or spaces, and perhaps in brackets, as Python and JSON print them.
std::vector<TokenId> parse_ids(std::string_view text);
std::string format_ids(const std::vector<TokenId>& ids);
std::string parse_device(std::string_view text);
/// Nothing for "auto".
std::optional<DType> parse_dtype(std::string_view text);
TranscriptFormat parse_transcript_format(std::string_view text);
/// WIDTHxHEIGHT, or one number for both.
std::pair<std::int64_t, std::int64_t> parse_image_size(std::string_view text);
std::string parse_png_name(std::string_view text);
std::string parse_quantization(std::string_view text);
std::string parse_nonempty(std::string_view text);

}  // namespace wick::cli
