#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "core/fail.h"
#include "text/jinja/budget.h"

namespace wick::jinja {
namespace {

constexpr std::string_view kNesting = "blocks and brackets";

void add(Expression& parent, Expression operand) {
  parent.depth = std::max(parent.depth, operand.depth + 1);
  check_depth(parent.depth, kMaxExpressionDepth, "expressions");
  parent.operands.push_back(std::move(operand));
}

std::optional<Value> named_constant(std::string_view name) {
  if (name == "true" || name == "True") return true;
  if (name == "false" || name == "False") return false;
  if (name == "none" || name == "None") return Value();
  return std::nullopt;
}

}  // namespace

Expression ExpressionParser::node(Kind kind, std::string name) const {
  return {.kind = kind, .line = tokens_.peek().line, .name = std::move(name)};
}

Expression ExpressionParser::constant(Value value) const {
  Expression result = node(Kind::constant);
  result.constant = std::move(value);
  return result;
}

Expression ExpressionParser::variable(std::string name) const {
  return node(Kind::variable, std::move(name));
}

Expression ExpressionParser::wrap(Kind kind, Expression operand, std::string name) const {
  Expression result = node(kind, std::move(name));
  add(result, std::move(operand));
  return result;
}

Expression ExpressionParser::sequence(Rule item) {
  Expression first = (this->*item)();
  if (!tokens_.at(",")) return first;
  Expression tuple = wrap(Kind::tuple, std::move(first));
  while (tokens_.accept(",") && !tokens_.at(")") && !tokens_.at("%}") && !tokens_.at("}}")) {
    add(tuple, (this->*item)());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  if (tokens_.accept("(")) {
    const DepthGuard guard(depth_, kMaxSyntaxDepth, kNesting);
    Expression inner = targets();
    tokens_.expect(")");
    return inner;
  }
  Expression result = variable(tokens_.expect_name());
  if (named_constant(result.name)) fail("cannot assign to {}", result.name);
  if (tokens_.accept(".")) {
    result = wrap(Kind::attribute, std::move(result));
    result.constant = tokens_.expect_name();
  }
  return result;
}

Expression ExpressionParser::chain(Kind kind, std::initializer_list<std::string_view> symbols,
                                   Rule operand) {
  Expression left = (this->*operand)();
  const auto is_next = [&](std::string_view symbol) { return tokens_.at(symbol); };
  while (std::any_of(symbols.begin(), symbols.end(), is_next)) {
    left = wrap(kind, std::move(left), tokens_.next().text);
    add(left, (this->*operand)());
  }
  return left;
}

Expression ExpressionParser::conditional() {
  const DepthGuard guard(depth_, kMaxSyntaxDepth, kNesting);
  Expression value = disjunction();
  while (tokens_.accept("if")) {
    value = wrap(Kind::conditional, std::move(value));
    add(value, disjunction());
    add(value, tokens_.accept("else") ? conditional()
                                      : constant(Value::undefined("the inline if has no else")));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  return chain(Kind::disjunction, {"or"}, &ExpressionParser::conjunction);
}

Expression ExpressionParser::conjunction() {
  return chain(Kind::conjunction, {"and"}, &ExpressionParser::negation);
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const DepthGuard guard(depth_, kMaxSyntaxDepth, kNesting);
  return wrap(Kind::negation, negation());
}

Expression ExpressionParser::comparison() {
  const auto read_operator = [&]() -> std::string_view {
    if (tokens_.at("in", 1) && tokens_.accept("not") && tokens_.accept("in")) return "not in";
    for (const std::string_view symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
      if (tokens_.accept(symbol)) return symbol;
    }
    return {};
  };
  Expression result = sum();
  std::string_view symbol = read_operator();
  if (!symbol.empty()) result = wrap(Kind::comparison, std::move(result));
  for (; !symbol.empty(); symbol = read_operator()) {
    result.labels.emplace_back(symbol);
    add(result, sum());
  }
  return result;
}

Expression ExpressionParser::sum() {
  return chain(Kind::binary, {"+", "-"}, &ExpressionParser::concatenation);
}

Expression ExpressionParser::concatenation() {
  return chain(Kind::binary, {"~"}, &ExpressionParser::product);
}

Expression ExpressionParser::product() {
  return chain(Kind::binary, {"*", "/", "//", "%"}, &ExpressionParser::power);
}

Expression ExpressionParser::power() {
  return chain(Kind::binary, {"**"}, &ExpressionParser::filtered);
}

Expression ExpressionParser::filtered() {
  Expression value = signed_value();
  while (true) {
    if (tokens_.accept("|")) {
      value = filter(std::move(value));
    } else if (tokens_.accept("is")) {
      value = test(std::move(value));
    } else if (tokens_.at("(")) {
      value = call(std::move(value));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::signed_value() {
  if (!tokens_.at("-") && !tokens_.at("+")) return postfix();
  const DepthGuard guard(depth_, kMaxSyntaxDepth, kNesting);
  const int factor = tokens_.next().text == "-" ? -1 : 1;
  Expression result = wrap(Kind::sign, signed_value());
  result.constant = factor;
  return result;
}

Expression ExpressionParser::postfix() {
  Expression value = primary();
  while (true) {
    if (tokens_.accept(".")) {
      value = wrap(Kind::attribute, std::move(value));
      value.constant =
          tokens_.at(Token::Kind::number) ? tokens_.next().number : Value(tokens_.expect_name());
    } else if (tokens_.accept("[")) {
      value = subscript(std::move(value));
    } else if (tokens_.at("(")) {
      value = call(std::move(value));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::primary() {
  if (tokens_.at(Token::Kind::name)) {
    const std::string& name = tokens_.next().text;
    const std::optional<Value> value = named_constant(name);
    return value ? constant(*value) : variable(name);
  }
  if (tokens_.at(Token::Kind::number)) return constant(tokens_.next().number);
  if (tokens_.at(Token::Kind::string)) {
    std::string text;
    while (tokens_.at(Token::Kind::string)) text += tokens_.next().text;
    return constant(TracedText(std::move(text), Origin::model));
  }
  if (tokens_.accept("(")) {
    Expression inner = tokens_.at(")") ? node(Kind::tuple) : expressions();
    tokens_.expect(")");
    return inner;
  }
  const bool is_dict = tokens_.accept("{");
  if (!is_dict && !tokens_.accept("[")) tokens_.fail_expected("an expression");
  Expression result = node(is_dict ? Kind::dict : Kind::list);
  while (more_items(is_dict ? "}" : "]", result.operands.empty())) {
    add(result, expression());
    if (is_dict) {
      tokens_.expect(":");
      add(result, expression());
    }
  }
  return result;
}

Expression ExpressionParser::filter(Expression value) {
  Expression result = wrap(Kind::filter, std::move(value), tokens_.expect_name());
  if (tokens_.at("(")) read_arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression value) {
  const bool negated = tokens_.accept("not");
  Expression result = wrap(Kind::test, std::move(value), tokens_.expect_name());
  const bool at_word = tokens_.at(Token::Kind::name) && !tokens_.at("else") && !tokens_.at("or") &&
                       !tokens_.at("and");
  if (tokens_.at("(")) {
    read_arguments(result);
  } else if (at_word || tokens_.at(Token::Kind::string) || tokens_.at(Token::Kind::number) ||
             tokens_.at("[") || tokens_.at("{")) {
    add(result, postfix());  // One argument needs no brackets: `x is divisibleby 3`.
  }
  if (negated) return wrap(Kind::negation, std::move(result));
  return result;
}

Expression ExpressionParser::subscript(Expression value) {
  const auto bound = [&] {
    return tokens_.at(":") || tokens_.at("]") ? constant({}) : expression();
  };
  Expression result = wrap(Kind::item, std::move(value));
  add(result, tokens_.at(":") ? constant({}) : expressions());
  if (tokens_.accept(":")) {
    result.kind = Kind::slice;
    add(result, bound());
    add(result, tokens_.accept(":") ? bound() : constant({}));
  }
  tokens_.expect("]");
  return result;
}

Expression ExpressionParser::call(Expression function) {
  const bool is_method = function.kind == Kind::attribute && function.constant.is(Type::string);
  std::string name = is_method ? function.constant.text() : function.name;
  Expression result = wrap(Kind::call, std::move(function), std::move(name));
  read_arguments(result);
  return result;
}

void ExpressionParser::read_arguments(Expression& call) {
  tokens_.expect("(");
  while (more_items(")", call.operands.size() == 1)) {
    if (tokens_.at("*") || tokens_.at("**")) {
      call.labels.push_back(tokens_.next().text);
    } else if (tokens_.at("=", 1)) {
      call.labels.push_back(tokens_.expect_name());
      tokens_.next();
    } else if (!call.labels.empty()) {
      tokens_.fail_expected("another named argument");
    }
    add(call, expression());
  }
}

bool ExpressionParser::more_items(std::string_view closer, bool first) {
  if (!first && !tokens_.at(closer)) tokens_.expect(",");
  return !tokens_.accept(closer);
}

}  // namespace wick::jinja
