#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/json.h"
#include "text/grammar/bounds.h"
#include "text/grammar/rigor.h"
#include "text/token_constraint.h"
#include "text/tokenizer/inspection.h"

// Holding a reply to a JSON Schema by masking tokens.
namespace wick::grammar {

/// The form that a reply has to take: `prefix`, a JSON value that `schema` accepts, and `suffix`.
struct ReplyForm {
  OrderedJson schema;
  /// Literal text. It may be spelt with special tokens, which the value never is.
  std::string prefix, suffix;
  Rigor rigor = Rigor::kStrict;
};

struct Rules;

/// A ReplyForm whose schema is compiled. Copies share the rules, and any thread may use them.
struct CompiledForm {
  std::shared_ptr<const Rules> rules;
  std::string prefix, suffix;
};

struct ConstraintOptions {
  /// These are allowed only once the reply is whole.
  std::vector<TokenId> end_tokens;
  /// For a model that reasons first. Between these two texts, or tokens that spell them, anything
  /// goes but an end token. The reply may open with them, and then white space may follow.
  struct Reasoning {
    std::string open, close;
    /// Whether the prompt has opened it already.
    bool is_open = false;
  };
  std::optional<Reasoning> reasoning;
};

/// Makes constraints for one vocabulary. Any number of threads may use one at once.
class Compiler {
 public:
  explicit Compiler(std::span<const TokenBytes> tokens);
  ~Compiler();

  /// Throws an Error that names the keyword and its place if the schema is too large, or has a
  /// keyword that can be neither held nor relaxed.
  CompiledForm prepare(const ReplyForm& form, Budget& budget) const;
  /// Quick, whatever the schema. A constraint may outlive its compiler.
  std::unique_ptr<TokenConstraint> start(const CompiledForm& form,
                                         const ConstraintOptions& options) const;
  /// Both at once, for a form that serves one reply.
  std::unique_ptr<TokenConstraint> compile(const ReplyForm& form,
                                           const ConstraintOptions& options) const;

 private:
  struct Impl;

  std::shared_ptr<const Impl> impl_;
};

}  // namespace wick::grammar
