#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/gguf_metadata.h"
#include "formats/json.h"
#include "wick/config.h"

namespace wick {

/// What a Config points to.
struct ConfigImpl {
  static Config make(std::shared_ptr<const Json> object, std::string location);
  static const ConfigImpl& of(const Config& config) { return *config.impl_; }

  std::shared_ptr<const Json> object;
  /// What precedes a key in messages: the file, and the keys that lead here.
  std::string location;
};

/// The keys of a GGUF file that lie under a prefix, such as "llama", without it.
Config keys_under(const gguf::Metadata& metadata, std::string_view prefix);

}  // namespace wick
