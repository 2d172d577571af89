#include "text/jinja/objects.h"

#include "core/fail.h"
#include "text/jinja/arguments.h"

namespace wick::jinja {
namespace {

class Function : public Object {
 public:
  Function(Callable callable, int depth) : callable_(std::move(callable)), depth_(depth + 1) {}

  std::string_view type_name() const override { return "function"; }
  int depth() const override { return depth_; }
  bool callable() const override { return true; }
  Value call(Arguments& arguments) override { return callable_(arguments); }

 private:
  Callable callable_;
  int depth_;
  Reservation reservation_{2 * sizeof(Function)};  // As much again for what the callable holds.
};

}  // namespace

Value make_function(Callable callable, int depth) {
  return {std::make_shared<Function>(std::move(callable), depth)};
}

Value Namespace::attribute(std::string_view name) {
  const Value* value = find(entries_, name);
  return value != nullptr ? *value : Object::attribute(name);
}

void Namespace::set(const Value& name, Value value) {
  if (name.text().starts_with('_')) {
    fail("a namespace cannot hold {}, which starts with an underscore", quote(name.text()));
  }
  const std::size_t size = entries_.size();
  assign(entries_, name, std::move(value));
  reservation_.grow((entries_.size() - size) * sizeof(Entries::value_type));
}

Namespaces::~Namespaces() {
  for (const auto& space : all_) space->entries_.clear();
}

Value Namespaces::make(const Entries& entries) {
  const auto space = all_.emplace_back(std::make_shared<Namespace>());
  for (const auto& [name, value] : entries) space->set(name, value);
  return {space};
}

bool Loop::accept(std::size_t count) {
  while (accepted_.size() < count && tested_ < source_.items().size()) {
    const Value& item = source_.items()[tested_++];
    if (condition_ && !condition_(item)) continue;
    reservation_.grow(sizeof(void*));
    accepted_.push_back(&item);
  }
  return accepted_.size() >= count;
}

std::optional<Value> Loop::advance() {
  if (!accept(index_ + 1)) return std::nullopt;
  return *accepted_[index_++];
}

void Loop::finish() {
  if (!condition_) return;
  condition_ = [](const Value&) -> bool { refuse("looking ahead in a loop that has ended"); };
}

Value Loop::attribute(std::string_view name) {
  if (name == "index") return index_;
  if (name == "index0") return index_ - 1;
  if (name == "first") return index_ == 1;
  if (name == "last") return !accept(index_ + 1);
  if (name == "previtem" && index_ > 1) return *accepted_[index_ - 2];
  if (name == "nextitem" && accept(index_ + 1)) return *accepted_[index_];
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name == "length" || name == "revindex" || name == "revindex0") {
    accept(source_.items().size());
    if (name == "length") return accepted_.size();
    return accepted_.size() - index_ + (name == "revindex" ? 1 : 0);
  }
  if (name == "cycle") {
    return make_function([position = index_ - 1](Arguments& arguments) {
      const List choices = arguments.rest();
      if (choices.empty()) fail("loop.cycle() needs something to cycle through");
      return choices[position % choices.size()];
    });
  }
  if (name == "changed") refuse("loop.changed()");
  return Object::attribute(name);
}

}  // namespace wick::jinja
