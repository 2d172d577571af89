#include "chat/call_parser.h"

#include "formats/json.h"
#include "wick/error.h"

namespace wick {
namespace {

/// For a name and the text around it.
constexpr std::size_t kMaxHeadBytes = 256;

/// Null unless `text` is JSON.
Json try_parse(std::string_view text) {
  try {
    return parse_unambiguous_json(text, "tool call");
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void ReplyParts::add(const ReplyEvent& event) {
  if (event.kind == ReplyEvent::Kind::call) calls.push_back(event.call);
  (event.kind == ReplyEvent::Kind::reasoning ? reasoning : content) += event.text;
}

CallParser::CallParser(std::shared_ptr<const CallRules> rules)
    : rules_(std::move(rules)), opener_(rules_->syntax.open) {}

void CallParser::push(char c, ReplyParts& parts) {
  if (state_ == State::opened && c == '{') {
    candidate_.begin = candidate_.text.size();
    state_ = State::object;
  } else if (state_ == State::opened && !continues_head(c)) {
    reject(parts);
  }
  switch (state_) {
    case State::text: push_text(c, parts); break;
    case State::opened: candidate_.text += c; break;
    case State::object: push_object(c, parts); break;
    case State::closing: push_closing(c, parts); break;
    case State::done: break;
  }
}

void CallParser::finish(ReplyParts& parts) {
  // Models do leave out the last closing marker, and a stop string may have taken it.
  if (state_ == State::closing) {
    accept(parts);
  } else if (state_ != State::done) {
    reject(parts);
    const bool is_separator = follows_call_ && !opener_.is_within_marker();
    if (!is_separator) parts.content += opener_.take();
  }
}

std::string_view CallParser::open_call() const {
  if (state_ != State::opened && state_ != State::object) return {};
  return std::string_view(candidate_.text).substr(candidate_.head);
}

bool CallParser::continues_head(char c) const {
  return rules_->syntax.is_object() ? is_space(c) : open_call().size() < kMaxHeadBytes;
}

void CallParser::push_text(char c, ReplyParts& parts) {
  if (is_bare() && (follows_call_ || !has_content_) && !opener_.is_within_marker()) {
    if (follows_call_ && (c == ';' || c == ',')) return;
    if (c == '{') {
      candidate_.text = opener_.take();
      state_ = State::opened;
      push(c, parts);
      return;
    }
  }
  const std::size_t size = parts.content.size();
  if (opener_.push(c, parts.content)) {
    candidate_.text = opener_.take();
    // Llama's marker is a special token, and so never content.
    if (is_bare()) candidate_.text.resize(candidate_.text.size() - rules_->syntax.open.size());
    candidate_.head = candidate_.text.size();
    state_ = State::opened;
  } else if (parts.content.size() > size) {
    has_content_ = true;
    follows_call_ = false;
  }
}

/// Only finds the object's end. Whether it is JSON shows once it is whole.
void CallParser::push_object(char c, ReplyParts& parts) {
  Candidate& object = candidate_;
  // Giving up early keeps a broken call from swallowing the next one.
  if (c == (object.in_string ? '\n' : '<')) {
    reject(parts);
    push_text(c, parts);
    return;
  }
  object.text += c;
  if (object.in_string) {
    object.in_string = object.escaped || c != '"';
    object.escaped = !object.escaped && c == '\\';
  } else if (c == '"') {
    object.in_string = true;
  } else if (c == '{') {
    if (++object.depth == 2) object.inner_begin = object.text.size() - 1;
  } else if (c == '}' && --object.depth == 1) {
    object.inner_end = object.text.size();
  }
  if (object.depth > 0) return;

  object.call = read_call();
  if (!object.call) {
    reject(parts);
  } else if (rules_->syntax.close.empty()) {
    accept(parts);
  } else {
    state_ = State::closing;
    closed_ = 0;
  }
}

void CallParser::push_closing(char c, ReplyParts& parts) {
  const std::string_view close = rules_->syntax.close;
  if (c == close[closed_]) {
    ++closed_;
  } else if (closed_ > 0 || !is_space(c)) {
    // What began like the closing marker may be the next opening one.
    candidate_.text.resize(candidate_.text.size() - closed_);
    reject(parts);
    for (const char earlier : close.substr(0, closed_)) push_text(earlier, parts);
    push_text(c, parts);
    return;
  }
  candidate_.text += c;
  if (closed_ == close.size()) accept(parts);
}

std::optional<ToolCall> CallParser::read_call() const {
  if (rules_->syntax.is_object()) return read_object_call();
  const std::string arguments = candidate_.text.substr(candidate_.begin);
  const std::optional<std::string> name =
      rules_->syntax.name_in(open_call().substr(0, candidate_.begin - candidate_.head));
  if (!name || !rules_->names.contains(*name) || !try_parse(arguments).is_object()) {
    return std::nullopt;
  }
  return ToolCall{*name, arguments};
}

std::optional<ToolCall> CallParser::read_object_call() const {
  const std::string_view text = candidate_.text;
  Json object = try_parse(text.substr(candidate_.begin));
  if (!object.is_object() || !object["name"].is_string()) return std::nullopt;
  ToolCall call{.name = object["name"].get<std::string>()};
  if (!rules_->names.contains(call.name)) return std::nullopt;

  object.erase("name");
  if (object["type"].is_null() || object["type"] == "function") object.erase("type");
  if (object.empty() && !is_bare()) return ToolCall{call.name, "{}"};

  // Models mix the two keys up.
  if (object.size() != 1 || !(object.contains("arguments") || object.contains("parameters"))) {
    return std::nullopt;
  }
  const Json& arguments = object.front();
  if (arguments.is_string()) {
    call.arguments = arguments.get<std::string>();
    if (!try_parse(call.arguments).is_object()) return std::nullopt;
  } else if (arguments.is_object()) {
    call.arguments =
        text.substr(candidate_.inner_begin, candidate_.inner_end - candidate_.inner_begin);
  } else {
    return std::nullopt;
  }
  return call;
}

void CallParser::accept(ReplyParts& parts) {
  parts.calls.push_back(*std::exchange(candidate_, {}).call);
  follows_call_ = true;
  state_ = rules_->single ? State::done : State::text;
}

void CallParser::reject(ReplyParts& parts) {
  if (state_ == State::text) return;
  parts.content += std::exchange(candidate_, {}).text;
  has_content_ = true;
  follows_call_ = false;
  state_ = State::text;
}

}  // namespace wick
