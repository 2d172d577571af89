#include "io/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <exception>

#include "core/environment.h"
#include "core/fail.h"
#include "io/ascii.h"

namespace wick {
namespace {

/// For the headers of an answer together with a body that nobody reads.
constexpr std::size_t kMaxOverheadBytes = 1 << 20;
constexpr long kMaxConnectSeconds = 30;
constexpr long kReceiveBufferBytes = 512 << 10;

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) fail("download: libcurl could not start");
  return curl;
}

HeaderList make_header_list(const std::vector<std::string>& lines) {
  HeaderList list(nullptr, curl_slist_free_all);
  for (const std::string& line : lines) {
    curl_slist* first = curl_slist_append(list.get(), line.c_str());
    if (first == nullptr) fail("download: out of memory");
    if (!list) list.reset(first);
  }
  return list;
}

/// The curl command reads these variables, but libcurl does not.
void use_configured_certificates(CURL* curl) {
  std::optional<std::string> bundle = env("CURL_CA_BUNDLE");
  if (!bundle) bundle = env("SSL_CERT_FILE");
  if (bundle) curl_easy_setopt(curl, CURLOPT_CAINFO, bundle->c_str());
  if (const auto folder = env("SSL_CERT_DIR")) {
    curl_easy_setopt(curl, CURLOPT_CAPATH, folder->c_str());
  }
}

/// What libcurl's callbacks fill in.
struct Transfer {
  const HttpRequest& request;
  CURL* curl;
  HttpResponse response;
  std::size_t overhead = 0;
  std::exception_ptr error;

  bool take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      long status = 0;
      curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
      response = {.status = static_cast<int>(status)};
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[ascii::lower(line.substr(0, colon))] = ascii::trim(line.substr(colon + 1));
    }
    return skip(line);
  }

  bool take_body(std::string_view bytes) {
    if (!response.ok() || !request.on_body) return skip(bytes);
    request.on_body(response, bytes);
    return true;
  }

  bool skip(std::string_view bytes) { return (overhead += bytes.size()) <= kMaxOverheadBytes; }

  /// Exceptions must not unwind through libcurl, so they wait in `error`.
  template <bool (Transfer::*Take)(std::string_view)>
  static std::size_t callback(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    try {
      if ((transfer.*Take)({data, size})) return size;
    } catch (...) {
      transfer.error = std::current_exception();
    }
    return size + 1;  // Any other count stops the transfer.
  }
};

bool is_transient_status(int status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool is_certificate_error(CURLcode code) {
  return code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
}

std::string explain(CURLcode code, const char* detail) {
  return fmt::format("{}; {}", *detail != '\0' ? detail : curl_easy_strerror(code),
                     is_certificate_error(code)
                         ? "set CURL_CA_BUNDLE to a file of the certificates to trust"
                         : "check the network and any proxy");
}

}  // namespace

std::string_view HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::optional<std::int64_t> HttpResponse::number(std::string_view name) const {
  return ascii::count(header(name));
}

HttpClient::HttpClient() : curl_(new_handle(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, WICK_USER_AGENT);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &Transfer::callback<&Transfer::take_header>);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::callback<&Transfer::take_body>);
  use_configured_certificates(curl);
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  CURL* curl = curl_.get();
  Transfer transfer{request, curl};
  const HeaderList headers = make_header_list(request.headers);
  const auto seconds = static_cast<long>(request.timeout.count());
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, request.on_body ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, std::min(seconds, kMaxConnectSeconds));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, seconds);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  const CURLcode code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (transfer.error) std::rethrow_exception(transfer.error);

  long bytes_sent = 0;
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &bytes_sent);
  has_connected_ |= bytes_sent > 0;
  if (transfer.overhead > kMaxOverheadBytes) {
    return {.failure = fmt::format("its answer is over the limit of {}; try again later",
                                   format_bytes(kMaxOverheadBytes))};
  }
  if (code != CURLE_OK) {
    // A network that has never worked is unlikely to start within seconds.
    return {.failure = explain(code, detail.data()),
            .transient = has_connected_ && !is_certificate_error(code)};
  }
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  transfer.response.transient = is_transient_status(transfer.response.status);
  return std::move(transfer.response);
}

std::optional<std::string> origin_of(const std::string& url) {
  // The parser that makes the connection, so that the two cannot disagree about the host.
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return std::nullopt;
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return ascii::lower(text != nullptr ? text : "");
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return std::nullopt;
  const std::string port = part(CURLUPART_PORT);
  return fmt::format("{}://{}{}{}", scheme, part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

std::string percent_encode(std::string_view text, std::string_view keep) {
  std::string encoded;
  for (const char c : text) {
    const std::string_view one(&c, 1);
    if (ascii::is_word(one, "-._~") || ascii::is_word(one, keep)) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

std::string percent_decode(std::string_view text) {
  int size = 0;
  const std::string encoded(text);
  const std::unique_ptr<char, decltype(&curl_free)> decoded(
      curl_easy_unescape(nullptr, encoded.c_str(), 0, &size), curl_free);
  if (!decoded) fail("download: out of memory");
  return {decoded.get(), static_cast<std::size_t>(size)};
}

}  // namespace wick
