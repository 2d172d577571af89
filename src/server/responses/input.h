#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "server/generation/field.h"
#include "server/generation/history.h"
#include "server/responses/store.h"

namespace wick::server::responses {

/// Of what one request takes from the store, which `--payload-limit` does not see.
inline constexpr std::size_t kMaxRecalledBytes = std::size_t{4} << 20;

/// What the model calls a function, whose namespace may be absent.
std::string qualified_name(const Field& space, const Field& name);

/// Reads a request's items, and those that it names in the store, into a History.
class InputReader {
 public:
  InputReader(Store& store, std::string owner) : store_(store), owner_(std::move(owner)) {}

  /// Either may be absent, but not both. Throws a 400 for anything faulty or not supported.
  History read(const Field& previous_id, const Field& input) &&;

 private:
  void read_previous(const Field& id);
  void read_reference(const Field& id);
  void read_item(const Field& item);
  void read_message(const Field& message);
  /// Parses stored text that `id` has asked for.
  OrderedJson recall(std::string_view text, const Field& id);

  Store& store_;
  const std::string owner_;
  History history_;
  std::size_t recalled_bytes_ = 0;
};

}  // namespace wick::server::responses
