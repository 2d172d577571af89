#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace wick::server {

struct FormPart {
  std::string name;
  /// A view of the body.
  std::string_view content;
};

/// The parts of a multipart/form-data body, in order. Throws an ApiError if it is none.
std::vector<FormPart> parse_form(std::string_view content_type, std::string_view body);

}  // namespace wick::server
