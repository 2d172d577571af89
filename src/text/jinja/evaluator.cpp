#include "core/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/objects.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/syntax.h"
#include "text/jinja/template.h"

namespace wick::jinja {
namespace {

using Kind = Expression::Kind;

constexpr std::string_view kCallNesting = "macro calls, blocks and expressions";

/// The variables of one block. It lives on the stack of that block, and its parent outlives it.
class Scope {
 public:
  explicit Scope(const Scope* parent) : parent_(parent) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      const std::size_t index = scope->index_of(name);
      if (index < scope->variables_.size()) return &scope->variables_[index].second;
    }
    return nullptr;
  }

  /// `name` has to outlive the scope.
  void set(std::string_view name, Value value) {
    const std::size_t index = index_of(name);
    if (index == variables_.size()) variables_.emplace_back(name, Value());
    variables_[index].second = std::move(value);
  }

  /// For a macro, which can outlive the scope that defines it, by way of a namespace.
  std::weak_ptr<const Scope*> watch() {
    if (!self_) self_ = std::make_shared<const Scope*>(this);
    return self_;
  }

 private:
  std::size_t index_of(std::string_view name) const {
    std::size_t index = 0;
    while (index < variables_.size() && variables_[index].first != name) ++index;
    spend_steps(index * (1 + name.size() / kBytesPerStep) / 8);  // A name compares quickly.
    return index;
  }

  const Scope* parent_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope*> self_;
};

class Evaluator {
 public:
  /// Keeps `line` at the line that it is working on, so that the caller can place an error.
  explicit Evaluator(int& line) : line_(line) {}

  TracedText render(const Block& block, Scope& scope) {
    TextBuilder out;
    run(block, scope, out);
    return out.take();
  }

 private:
  Flow run(const Block& block, Scope& scope, TextBuilder& out) {
    const DepthGuard guard(depth_, kMaxEvaluationDepth, kCallNesting);
    spend_steps(1);
    for (const Statement& statement : block) {
      const Flow flow =
          std::visit([&](const auto& node) { return execute(node, scope, out); }, statement.node);
      if (flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  static Flow execute(Flow flow, Scope& /*scope*/, TextBuilder& /*out*/) { return flow; }

  Flow execute(const Print& node, Scope& scope, TextBuilder& out) {
    const Value value = evaluate(node.value, scope);
    if (value.is(Type::string)) {
      out << value.traced();
    } else {
      out << str(value);
    }
    return Flow::onward;
  }

  Flow execute(const If& node, Scope& scope, TextBuilder& out) {
    for (const If::Branch& branch : node.branches) {
      if (evaluate(branch.condition, scope).truthy()) return run(branch.body, scope, out);
    }
    return run(node.otherwise, scope, out);
  }

  Flow execute(const For& node, Scope& scope, TextBuilder& out) {
    const auto passes = [&](const Value& item) {
      Scope inner(&scope);
      bind(node.target, item, inner);
      return evaluate(*node.condition, inner).truthy();
    };
    const auto loop = std::make_shared<Loop>(evaluate(node.iterable, scope),
                                             node.condition ? passes : Loop::Condition());
    // In Jinja, `else` runs unless the body has once reached its end.
    bool reached_end = false;
    while (const std::optional<Value> item = loop->advance()) {
      Scope inner(&scope);
      inner.set("loop", {loop});
      bind(node.target, *item, inner);
      const Flow flow = run(node.body, inner, out);
      if (flow == Flow::leave_loop) break;
      reached_end = reached_end || flow == Flow::onward;
    }
    loop->finish();
    Scope inner(&scope);
    return reached_end ? Flow::onward : run(node.otherwise, inner, out);
  }

  Flow execute(const Set& node, Scope& scope, TextBuilder& /*out*/) {
    bind(node.target, evaluate(node.value, scope), scope);
    return Flow::onward;
  }

  Flow execute(const Capture& node, Scope& scope, TextBuilder& out) {
    Scope inner(&scope);
    TextBuilder captured;
    if (const Flow flow = run(node.body, inner, captured); flow != Flow::onward) return flow;
    inner.set(kCapturedText, captured.take());
    const Value value = evaluate(node.value, inner);
    if (node.target) {
      bind(*node.target, value, scope);
    } else {
      out << value.traced();
    }
    return Flow::onward;
  }

  Flow execute(const With& node, Scope& scope, TextBuilder& out) {
    Scope inner(&scope);
    for (const Set& set : node.assignments) bind(set.target, evaluate(set.value, scope), inner);
    return run(node.body, inner, out);
  }

  Flow execute(const Macro& node, Scope& scope, TextBuilder& /*out*/) {
    scope.set(node.name, make_function([this, &node, home = scope.watch()](Arguments& arguments) {
                if (home.expired()) refuse("calling a macro after the block that defines it");
                return call_macro(node, **home.lock(), arguments);
              }));
    return Flow::onward;
  }

  Value call_macro(const Macro& macro, const Scope& home, Arguments& arguments) {
    Scope scope(&home);
    for (const auto& [name, fallback] : macro.parameters) {
      std::optional<Value> value = arguments.take(name);
      if (!value && fallback) value = evaluate(*fallback, scope);
      scope.set(name, value ? *value : Value::undefined(quote(name) + " was not passed"));
    }
    arguments.check_all_taken();
    return render(macro.body, scope);
  }

  void bind(const Expression& target, const Value& value, Scope& scope) {
    spend_steps(1);
    if (target.kind == Kind::variable) {
      scope.set(target.name, value);
    } else if (target.kind == Kind::attribute) {
      const Value owner = evaluate(target.operands[0], scope);
      auto* space = owner.is(Type::object) ? dynamic_cast<Namespace*>(&owner.object()) : nullptr;
      if (space == nullptr) fail("only a namespace can be changed, not a {}", owner.type_name());
      space->set(target.constant, value);
    } else {
      const Value parts = value.iterate();
      if (parts.items().size() != target.operands.size()) {
        fail("cannot unpack {} items into {} variables", parts.length(), target.operands.size());
      }
      for (std::size_t i = 0; i < target.operands.size(); ++i) {
        bind(target.operands[i], parts.items()[i], scope);
      }
    }
  }

  Value evaluate(const Expression& node, const Scope& scope) {
    const DepthGuard guard(depth_, kMaxEvaluationDepth, kCallNesting);
    spend_steps(1);
    line_ = node.line;
    switch (node.kind) {
      case Kind::constant: return node.constant;
      case Kind::variable: return look_up(node.name, scope);
      case Kind::comparison: return compare(node, scope);
      case Kind::conjunction:
      case Kind::disjunction: {
        Value left = evaluate(node.operands[0], scope);
        if (left.truthy() == (node.kind == Kind::disjunction)) return left;
        return evaluate(node.operands[1], scope);
      }
      case Kind::conditional:
        return evaluate(node.operands[evaluate(node.operands[1], scope).truthy() ? 0 : 2], scope);
      default: break;
    }
    List operands;
    operands.reserve(node.operands.size());
    for (const Expression& operand : node.operands) operands.push_back(evaluate(operand, scope));
    line_ = node.line;
    return combine(node, std::move(operands));
  }

  Value look_up(const std::string& name, const Scope& scope) {
    if (const Value* value = scope.find(name)) return *value;
    if (std::optional<Value> global = find_global(name, namespaces_)) return *std::move(global);
    if (name == "varargs" || name == "kwargs") refuse(fmt::format("the variable {}", quote(name)));
    return Value::undefined(quote(name) + " is undefined");
  }

  bool compare(const Expression& node, const Scope& scope) {
    Value left = evaluate(node.operands[0], scope);
    for (std::size_t i = 0; i < node.labels.size(); ++i) {
      Value right = evaluate(node.operands[i + 1], scope);
      if (!apply_operator(node.labels[i], left, right).truthy()) return false;
      left = std::move(right);
    }
    return true;
  }

  /// The value of an expression that needs all of its operands.
  static Value combine(const Expression& node, List operands) {
    switch (node.kind) {
      case Kind::list: return operands;
      case Kind::tuple: return {std::move(operands), Type::tuple};
      case Kind::dict: return make_dict(operands);
      case Kind::attribute: return get_attribute(operands[0], node.constant);
      case Kind::item: return get_item(operands[0], operands[1]);
      case Kind::slice: return get_slice(operands[0], operands[1], operands[2], operands[3]);
      case Kind::negation: return !operands[0].truthy();
      case Kind::binary: return apply_operator(node.name, operands[0], operands[1]);
      case Kind::filter: return apply_filter(operands[0], arguments_of(node, operands));
      case Kind::test: return apply_test(operands[0], arguments_of(node, operands));
      case Kind::call: return call(operands[0], arguments_of(node, operands));
      default: return apply_sign(operands[0], node.constant);
    }
  }

  static Value make_dict(const List& operands) {
    Entries entries;
    for (std::size_t i = 0; i < operands.size(); i += 2) {
      assign(entries, operands[i], operands[i + 1]);
    }
    return entries;
  }

  static Value apply_sign(const Value& value, const Value& factor) {
    if (!value.is_number()) fail("a {} cannot have a sign", value.defined().type_name());
    return apply_operator("*", value, factor);
  }

  static Arguments arguments_of(const Expression& node, const List& operands) {
    auto value = operands.end() - std::ssize(node.labels);
    List positional(operands.begin() + 1, value);
    Entries named;
    for (const std::string& label : node.labels) {
      if (label == "*") {
        const Value list = value->iterate();
        spend_steps(list.items().size());
        positional.insert(positional.end(), list.items().begin(), list.items().end());
      } else if (label == "**") {
        unpack_named(value->entries(), named);
      } else {
        named.emplace_back(label, *value);
      }
      ++value;
    }
    return {node.name, std::move(positional), std::move(named)};
  }

  static void unpack_named(const Entries& entries, Entries& named) {
    for (const auto& [name, value] : entries) {
      if (!name.is(Type::string)) fail("** needs strings as keys, not {}", name.type_name());
      if (find(named, name) != nullptr) fail("the argument {} is given twice", quote(name.text()));
      named.emplace_back(name, value);
    }
  }

  static Value call(const Value& function, Arguments arguments) {
    if (!function.is(Type::object)) fail("cannot call a {}", function.defined().type_name());
    Value result = function.object().call(arguments);
    arguments.check_all_taken();
    return result;
  }

  int& line_;
  int depth_ = 0;
  Namespaces namespaces_;
};

}  // namespace

TracedText Template::render(const Entries& variables) const {
  int line = 1;
  try {
    Budget budget;
    Evaluator evaluator(line);
    Scope scope(nullptr);
    for (const auto& [name, value] : variables) scope.set(name.text(), value);
    return evaluator.render(*body_, scope);
  } catch (const Error& error) {
    fail("{}: line {}: {}", name_, line, error.what());
  }
}

}  // namespace wick::jinja
