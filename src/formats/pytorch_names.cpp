#include "formats/pytorch_names.h"

#include <string>
#include <utility>
#include <vector>

#include "formats/pytorch_globals.h"

namespace wick::pytorch {
namespace {

using pickle::Kind, pickle::Value;

class TensorFinder {
 public:
  explicit TensorFinder(Storages& storages) : storages_(storages) {}

  TensorMap find(const Value& root) && {
    visit(root, 0);
    return std::move(tensors_);
  }

 private:
  /// Every recursion passes through here.
  void spend(int depth) {
    if (depth > kMaxDepth) {
      fail("a value contains itself, or is nested deeper than the limit of {}", kMaxDepth);
    }
    if (++visited_ > kMaxValues) fail("the file has more than the limit of {} values", kMaxValues);
  }

  void visit(const Value& value, int depth) {
    spend(depth);
    if (value.kind == Kind::sequence) {
      for (Value index{Kind::integer}; const Value* item : value.items) {
        visit_item(index, *item, depth);
        ++index.number;
      }
    } else if (value.kind == Kind::dict) {
      visit_pairs(value, depth);
    } else if (value.kind == Kind::call) {
      visit_call(value, depth);
    }
  }

  void visit_item(const Value& key, const Value& item, int depth) {
    path_.push_back(&key);
    visit(item, depth + 1);
    path_.pop_back();
  }

  void visit_pairs(const Value& dict, int depth) {
    for (std::size_t i = 0; i < dict.items.size(); i += 2) {
      visit_item(*dict.items[i], *dict.items[i + 1], depth);
    }
  }

  void visit_call(const Value& call, int depth) {
    switch (role_of(*call.target)) {
      case Role::plain: return;
      case Role::record:
        if (call.state != nullptr) visit(*call.state, depth + 1);
        return;
      case Role::mapping:
        if (!call.arguments->items.empty()) visit_initial(item_of(*call.arguments, 0), depth);
        return visit_pairs(call, depth);
      default: return add(call, depth);
    }
  }

  /// Python 2 pickled an OrderedDict as a list of pairs.
  void visit_initial(const Value& initial, int depth) {
    if (initial.kind != Kind::sequence) return visit(initial, depth + 1);
    for (const Value* pair : initial.items) visit_item(item_of(*pair, 0), item_of(*pair, 1), depth);
  }

  void add(const Value& call, int depth) {
    const std::string name = current_name();
    if (std::ssize(tensors_) == kMaxTensors) {
      fail("the file has more than the limit of {} tensors; save several files", kMaxTensors);
    }
    const Tensor tensor = in_context(fmt::format("tensor {}", quote(name)),
                                     [&] { return rebuild(*call.target, *call.arguments, depth); });
    if (!tensors_.emplace(name, tensor).second) {
      fail("two tensors would be named {}; rename one", quote(name));
    }
  }

  Tensor rebuild(const Value& function, const Value& arguments, int depth) {
    spend(depth);
    switch (role_of(function)) {
      case Role::tensor: return storages_.view(arguments, false);
      case Role::tensor_with_dtype: return storages_.view(arguments, true);
      case Role::tensor_with_attributes:
        return rebuild(item_of(arguments, 0), item_of(arguments, 2), depth + 1);
      case Role::parameter:
        if (const Value& data = item_of(arguments, 0); data.kind == Kind::call) {
          return rebuild(*data.target, *data.arguments, depth + 1);
        }
        [[fallthrough]];
      default: fail_damaged("it is not made as PyTorch makes tensors");
    }
  }

  std::string current_name() {
    std::string name;
    for (std::string_view separator; const Value* key : path_) {
      if (key->kind != Kind::text && key->kind != Kind::integer) {
        fail("a tensor in {} has a key that is neither a string nor an integer; rename it",
             quote(name));
      }
      const std::size_t before = name.size();
      name.append(std::exchange(separator, "."));
      key->kind == Kind::text ? name.append(key->text) : name.append(std::to_string(key->number));
      name_bytes_ += static_cast<std::int64_t>(name.size() - before);
      if (name_bytes_ > kMaxNameBytes) {
        fail("the tensors' names take more than the limit of {}", format_bytes(kMaxNameBytes));
      }
    }
    return name;
  }

  Storages& storages_;
  TensorMap tensors_;
  /// The keys that lead to the value in hand.
  std::vector<const Value*> path_;
  std::int64_t visited_ = 0;
  std::int64_t name_bytes_ = 0;
};

}  // namespace

TensorMap name_tensors(const Value& root, Storages& storages) {
  return TensorFinder(storages).find(root);
}

}  // namespace wick::pytorch
