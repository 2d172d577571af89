#include "server/http/multipart.h"

#include "io/ascii.h"
#include "server/http/syntax.h"
#include "server/route.h"

namespace wick::server {
namespace {

constexpr std::size_t kMaxFormParts = 64;
constexpr std::size_t kMaxBoundaryBytes = 70;
constexpr std::size_t kMaxPartHeadBytes = 8192;

/// The value after `; key=` in a header, without its quotes. Empty if there is none.
std::string_view header_parameter(std::string_view header, std::string_view key) {
  bool is_quoted = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= header.size(); ++i) {
    if (i < header.size() && header[i] == '"') is_quoted = !is_quoted;
    if (i < header.size() && (is_quoted || header[i] != ';')) continue;
    const std::string_view field = ascii::trim(header.substr(start, i - start));
    const std::size_t equals = field.find('=');
    if (equals != std::string_view::npos && equal_in_any_case(field.substr(0, equals), key)) {
      return ascii::trim(field.substr(equals + 1), "\"");
    }
    start = i + 1;
  }
  return {};
}

[[noreturn]] void refuse_form(const std::string& reason) {
  throw ApiError(400, "the body is no valid multipart/form-data: " + reason);
}

/// `part` starts with the line end of the boundary before it.
FormPart parse_part(std::string_view part) {
  const std::size_t head_end = part.substr(0, kMaxPartHeadBytes).find("\r\n\r\n");
  if (head_end == std::string_view::npos) refuse_form("a part has no end to its headers");
  const std::string_view head = part.substr(0, head_end);
  const std::size_t at = ascii::lower(head).find("\r\ncontent-disposition:");
  if (at == std::string::npos) refuse_form("a part has no Content-Disposition");
  const std::string_view line = head.substr(at, head.find("\r\n", at + 1) - at);
  return {std::string(header_parameter(line, "name")), part.substr(head_end + 4)};
}

}  // namespace

std::vector<FormPart> parse_form(std::string_view content_type, std::string_view body) {
  const std::string_view boundary = header_parameter(content_type, "boundary");
  if (!ascii::lower(content_type).starts_with("multipart/form-data") || boundary.empty() ||
      boundary.size() > kMaxBoundaryBytes) {
    throw ApiError(415, "the Content-Type must be multipart/form-data, with a boundary");
  }
  const std::string delimiter = "\r\n--" + std::string(boundary);
  // The first one needs no line end before it.
  const std::string_view opening = std::string_view(delimiter).substr(2);
  const std::size_t first = body.find(opening);
  if (first == std::string_view::npos) refuse_form("it lacks its boundary");
  body.remove_prefix(first + opening.size());

  std::vector<FormPart> parts;
  while (!body.starts_with("--")) {
    const std::size_t end = body.find(delimiter);
    if (end == std::string_view::npos) refuse_form("it is cut short");
    if (parts.size() == kMaxFormParts) refuse_form("it has more than 64 parts");
    parts.push_back(parse_part(body.substr(0, end)));
    body.remove_prefix(end + delimiter.size());
  }
  return parts;
}

}  // namespace wick::server
