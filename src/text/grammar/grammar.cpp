#include "text/grammar/grammar.h"

#include "text/grammar/constraint.h"
#include "text/grammar/schema_reader.h"

namespace wick::grammar {

struct Compiler::Impl : TokenIndex {
  using TokenIndex::TokenIndex;
};

Compiler::Compiler(std::span<const TokenBytes> tokens)
    : impl_(std::make_shared<const Impl>(tokens)) {}

Compiler::~Compiler() = default;

CompiledForm Compiler::prepare(const ReplyForm& form, Budget& budget) const {
  if (!impl_->missing_chars().empty()) {
    fail("schema: this model cannot be held to one, since it has no tokens for the characters {}",
         quote(impl_->missing_chars()));
  }
  Schemas schemas = SchemaReader(form.rigor, budget).read(form.schema);
  Draft draft = combine(schemas, budget);
  return {std::make_shared<const Rules>(settle(std::move(draft), schemas, budget)), form.prefix,
          form.suffix};
}

std::unique_ptr<TokenConstraint> Compiler::start(const CompiledForm& form,
                                                 const ConstraintOptions& options) const {
  return make_constraint(impl_, form, options);
}

std::unique_ptr<TokenConstraint> Compiler::compile(const ReplyForm& form,
                                                   const ConstraintOptions& options) const {
  Budget budget;
  return start(prepare(form, budget), options);
}

}  // namespace wick::grammar
