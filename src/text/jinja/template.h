#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace wick::jinja {

struct Statement;

/// A parsed template, with the settings and functions that transformers gives to chat templates.
/// Any number of threads may render one at once.
class Template {
 public:
  /// `name` starts every error, here and in `render`.
  Template(std::string_view source, std::string name);

  /// The keys of `variables` are strings, and all strings are UTF-8. What the source spells
  /// is of the model's origin, and the variables keep theirs.
  TracedText render(const Entries& variables) const;

 private:
  std::string name_;
  std::shared_ptr<const std::vector<Statement>> body_;
};

}  // namespace wick::jinja
