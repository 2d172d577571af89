#pragma once

#include <memory>

#include "text/grammar/grammar.h"
#include "text/grammar/rules.h"
#include "text/grammar/token_index.h"

namespace wick::grammar {

std::unique_ptr<TokenConstraint> make_constraint(std::shared_ptr<const TokenIndex> index,
                                                 const CompiledForm& form,
                                                 const ConstraintOptions& options);

}  // namespace wick::grammar
