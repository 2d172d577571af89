#pragma once

#include <string_view>
#include <vector>

// What libsndfile passes over in silence: files that were cut short, and files that were joined.
namespace wick {

/// The recordings that follow each other in a chained Ogg file, or in MP3 files that were joined.
/// Any other file is one.
std::vector<std::string_view> split_recordings(std::string_view bytes);

/// Whether an Ogg or RF64 file ends before its audio does.
bool is_cut_short(std::string_view bytes);

/// Without the frame that encoders put first, an MP3 file's length is only a guess.
bool states_mp3_length(std::string_view bytes);

}  // namespace wick
