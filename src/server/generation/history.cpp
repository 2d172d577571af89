#include "server/generation/history.h"

#include <string>

namespace wick::server {
namespace {

void add_paragraph(OrderedJson& member, std::string_view text) {
  if (member.is_null()) member = "";
  auto& whole = member.get_ref<std::string&>();
  if (!whole.empty() && !text.empty()) whole += "\n\n";
  whole += text;
}

}  // namespace

void History::add_instruction(std::string_view text) {
  if (!text.empty()) add_paragraph(turn_of("system")["content"], text);
}

void History::add_user_text(std::string_view text) {
  add_paragraph(turn_of("user")["content"], text);
}

void History::add_reasoning(std::string_view text) {
  if (!text.empty()) add_paragraph(turn_of("assistant")["reasoning_content"], text);
}

void History::add_assistant_text(std::string_view text) {
  add_paragraph(turn_of("assistant")["content"], text);
}

void History::add_call(std::string_view id, std::string_view name, const OrderedJson& arguments) {
  const OrderedJson function = {{"name", name}, {"arguments", arguments}};
  turn_of("assistant")["tool_calls"].push_back(
      {{"id", id}, {"type", "function"}, {"function", function}});
}

void History::add_result(std::string_view call_id, std::string_view text) {
  messages_.push_back({{"role", "tool"}, {"tool_call_id", call_id}, {"content", text}});
}

OrderedJson& History::turn_of(std::string_view role) {
  if (messages_.empty() || messages_.back()["role"].get_ref<const std::string&>() != role) {
    messages_.push_back({{"role", role}, {"content", ""}});
  }
  return messages_.back();
}

}  // namespace wick::server
