#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace wick::jinja {

/// Parses by recursive descent, with Jinja's precedence.
class ExpressionParser {
 public:
  /// `depth` counts the blocks and brackets that are open.
  ExpressionParser(TokenStream& tokens, int& depth) : tokens_(tokens), depth_(depth) {}

  Expression expression() { return conditional(); }
  /// An expression, or several with commas and no brackets.
  Expression expressions() { return sequence(&ExpressionParser::conditional); }
  /// The same where an `if` belongs to the statement.
  Expression expressions_before_if() { return sequence(&ExpressionParser::disjunction); }
  /// What `set`, `for` and `with` assign to.
  Expression targets() { return sequence(&ExpressionParser::target); }
  /// `value` with the filter that is next, its bar already read.
  Expression filter(Expression value);
  Expression variable(std::string name) const;

 private:
  using Kind = Expression::Kind;
  using Rule = Expression (ExpressionParser::*)();

  Expression node(Kind kind, std::string name = {}) const;
  Expression constant(Value value) const;
  Expression wrap(Kind kind, Expression operand, std::string name = {}) const;

  Expression sequence(Rule item);
  Expression target();
  Expression chain(Kind kind, std::initializer_list<std::string_view> symbols, Rule operand);

  // From the loosest binding to the tightest.
  Expression conditional();
  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression signed_value();
  Expression postfix();
  Expression primary();

  Expression test(Expression value);
  Expression subscript(Expression value);
  Expression call(Expression function);
  void read_arguments(Expression& call);
  /// Reads the comma before an item of a bracketed list, or else its closing bracket.
  bool more_items(std::string_view closer, bool first);

  TokenStream& tokens_;
  int& depth_;
};

}  // namespace wick::jinja
