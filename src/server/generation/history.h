#pragma once

#include <string_view>
#include <utility>

#include "formats/json.h"

namespace wick::server {

/// Gathers the blocks or items of an API into the messages that templates expect. Neighbours of one
/// role become one message.
class History {
 public:
  History() = default;
  /// Goes on from another's `messages`.
  explicit History(OrderedJson earlier) : messages_(std::move(earlier)) {}

  void add_instruction(std::string_view text);
  void add_user_text(std::string_view text);
  void add_reasoning(std::string_view text);
  void add_assistant_text(std::string_view text);
  /// `arguments` is an object, or a string that holds one.
  void add_call(std::string_view id, std::string_view name, const OrderedJson& arguments);
  void add_result(std::string_view call_id, std::string_view text);

  const OrderedJson& messages() const { return messages_; }

 private:
  /// The last message, which is a new one unless that has the role.
  OrderedJson& turn_of(std::string_view role);

  OrderedJson messages_ = OrderedJson::array();
};

}  // namespace wick::server
