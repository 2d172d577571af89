#include <algorithm>

#include "core/fail.h"
#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/template.h"
#include "text/tokenizer/unicode.h"

namespace wick::jinja {
namespace {

class Parser {
 public:
  Parser(std::string_view source, int& line) : tokens_(source, line) {}

  Block parse() { return statements({}); }

 private:
  using Tags = std::initializer_list<std::string_view>;

  /// Reads up to the name of one of the tags in `ends`, or without any, to the end.
  Block statements(Tags ends) {
    const DepthGuard guard(depth_, kMaxSyntaxDepth, "blocks and brackets");
    const auto is_next = [&](std::string_view tag) { return tokens_.at(tag); };
    Block block;
    while (!tokens_.at(Token::Kind::end)) {
      if (tokens_.at(Token::Kind::text)) {
        const Token& token = tokens_.next();
        block.push_back(
            {Print{{.line = token.line, .constant = TracedText(token.text, Origin::model)}}});
      } else if (tokens_.accept("{{")) {
        block.push_back({Print{parser_.expressions()}});
        tokens_.expect("}}");
      } else {
        tokens_.expect("{%");
        if (std::any_of(ends.begin(), ends.end(), is_next)) return block;
        block.push_back(statement());
        tokens_.expect("%}");
      }
    }
    if (ends.size() > 0) tokens_.fail_expected(quote(*ends.begin()));
    return block;
  }

  /// Closes the tag that opens a block, and reads the block.
  Block body(Tags ends) {
    tokens_.accept(":");
    tokens_.expect("%}");
    return statements(ends);
  }

  Block body_until(std::string_view end) {
    Block block = body({end});
    tokens_.next();
    return block;
  }

  /// Reads a block that `break` and `continue` cannot leave.
  Block function_body(std::string_view end) {
    const int loops = std::exchange(loops_, 0);
    Block block = body_until(end);
    loops_ = loops;
    return block;
  }

  Block optional_else(std::string_view end) {
    return tokens_.next().text == "else" ? body_until(end) : Block();
  }

  Statement statement() {
    const std::string tag = tokens_.expect_name();
    if (tag == "if") return {parse_if()};
    if (tag == "for") return {parse_for()};
    if (tag == "set") return parse_set();
    if (tag == "macro") return {parse_macro()};
    if (tag == "with") return {parse_with()};
    if (tag == "generation") return {With{.body = function_body("endgeneration")}};
    if (tag == "filter") return {parse_capture({}, parser_.filter(captured_text()), "endfilter")};
    if (tag == "break" || tag == "continue") {
      if (loops_ == 0) fail("{} is outside a loop", quote(tag));
      return {tag == "break" ? Flow::leave_loop : Flow::next_item};
    }
    if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      fail("{} does not belong to the block that is open", quote(tag));
    }
    refuse(fmt::format("the tag {}", quote(tag)));
  }

  If parse_if() {
    If node;
    do {
      If::Branch& branch = node.branches.emplace_back();
      branch.condition = parser_.expressions_before_if();
      branch.body = body({"endif", "elif", "else"});
    } while (tokens_.accept("elif"));
    node.otherwise = optional_else("endif");
    return node;
  }

  For parse_for() {
    For node;
    node.target = parser_.targets();
    tokens_.expect("in");
    node.iterable = parser_.expressions_before_if();
    if (tokens_.accept("if")) node.condition = parser_.expression();
    if (tokens_.accept("recursive")) refuse("a recursive loop");
    ++loops_;
    node.body = body({"endfor", "else"});
    --loops_;
    node.otherwise = optional_else("endfor");
    return node;
  }

  Statement parse_set() {
    Expression target = parser_.targets();
    if (tokens_.accept("=")) return {Set{std::move(target), parser_.expressions()}};
    return {parse_capture(std::move(target), captured_text(), "endset")};
  }

  Expression captured_text() const { return parser_.variable(std::string(kCapturedText)); }

  Capture parse_capture(std::optional<Expression> target, Expression value, std::string_view end) {
    while (tokens_.accept("|")) value = parser_.filter(std::move(value));
    return {std::move(target), std::move(value), body_until(end)};
  }

  With parse_with() {
    With node;
    while (!tokens_.at("%}")) {
      if (!node.assignments.empty()) tokens_.expect(",");
      Set& assignment = node.assignments.emplace_back();
      assignment.target = parser_.targets();
      tokens_.expect("=");
      assignment.value = parser_.expression();
    }
    node.body = body_until("endwith");
    return node;
  }

  Macro parse_macro() {
    Macro node{.name = tokens_.expect_name()};
    tokens_.expect("(");
    while (!tokens_.accept(")")) {
      if (!node.parameters.empty()) tokens_.expect(",");
      Macro::Parameter& parameter = node.parameters.emplace_back();
      parameter.name = tokens_.expect_name();
      if (tokens_.accept("=")) parameter.fallback = parser_.expression();
    }
    node.body = function_body("endmacro");
    return node;
  }

  TokenStream tokens_;
  int depth_ = 0;
  int loops_ = 0;
  ExpressionParser parser_{tokens_, depth_};
};

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > kMaxSourceBytes) {
    fail("{}: the template is larger than the limit of {}", name_, format_bytes(kMaxSourceBytes));
  }
  if (!tokenization::is_utf8(source)) {
    fail("{}: the template is not UTF-8 text; save it as UTF-8", name_);
  }
  int line = 1;
  try {
    body_ = std::make_shared<const Block>(Parser(source, line).parse());
  } catch (const Error& error) {
    fail("{}: line {}: {}", name_, line, error.what());
  }
}

}  // namespace wick::jinja
