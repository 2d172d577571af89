#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "cli/values.h"

// CLI11 is slow to compile, so only parser.cpp includes it.
namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace wick::cli {

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A flag that has been added to a command.
class Flag {
 public:
  explicit Flag(CLI::Option* option) : option_(option) {}

  void require() const;
  void allow_repeats() const;
  /// Lets it stand without a value, which then is this one.
  void imply(const std::string& value) const;
  void need(Flag other) const;
  void exclude(Flag other) const;

  bool is_given() const;
  std::string name() const;

 private:
  CLI::Option* option_;
};

/// Adds flags under one heading of a command's help.
class Flags {
 public:
  Flags(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  /// A flag with a value, which `take` receives as it was typed, and may refuse with an Error.
  Flag value(const std::string& names, const std::string& placeholder, const std::string& help,
             std::function<void(const std::string&)> take);
  /// A flag without one. A name that starts with "!" gives false.
  Flag on_or_off(const std::string& names, const std::string& help, std::function<void(bool)> take);

  template <typename Target>
  Flag text(const std::string& names, const std::string& placeholder, Target& target,
            const std::string& help) {
    return value(names, placeholder, help, [&target](const std::string& text) { target = text; });
  }

  template <typename Target>
  Flag count(const std::string& names, Target& target, CountRange range, const std::string& help) {
    return value(names, "N", help, [&target, range](const std::string& text) {
      target = static_cast<int>(parse_count(text, range));
    });
  }

  template <typename Target>
  Flag number(const std::string& names, Target& target, NumberRange range,
              const std::string& help) {
    return value(names, "X", help,
                 [&target, range](const std::string& text) { target = parse_number(text, range); });
  }

  template <typename Target, typename Parse>
  Flag parsed(const std::string& names, const std::string& placeholder, Target& target, Parse parse,
              const std::string& help) {
    return value(names, placeholder, help,
                 [&target, parse](const std::string& text) { target = parse(text); });
  }

  Flag toggle(const std::string& names, bool& target, const std::string& help) {
    return on_or_off(names, help, [&target](bool is_on) { target = is_on; });
  }

 private:
  CLI::App& app_;
  std::string heading_;
};

/// What one command accepts.
class Syntax {
 public:
  explicit Syntax(CLI::App& app) : app_(app) {}

  Flags under(std::string heading) { return {app_, std::move(heading)}; }
  /// For flags that the help leaves out.
  Flags unlisted() { return under(""); }
  void remove(const std::string& name);
  void end_help_with(const std::string& text);
  /// The command's one check of its flags together, which may refuse them with an Error.
  void check_finally(std::function<void()> check);

 private:
  CLI::App& app_;
};

using Action = std::function<void()>;

struct Subcommand {
  std::string name, help;
  /// Adds the flags, and returns what runs the command once they are read.
  Action (*define)(Syntax&);
};

struct FlagOutline {
  /// With their dashes.
  std::vector<std::string> names;
  /// Empty unless it needs a value.
  std::string placeholder;
  /// Whether that value may stand alone.
  bool is_positional = false;
};

/// The flags that a command's help lists.
std::vector<FlagOutline> outline_of(const Subcommand& command);

struct Program {
  std::string description, example;
  std::span<const Subcommand> commands;
};

/// What the command line asks for, not yet begun. Throws a UsageError.
Action parse_arguments(const Program& program, int argc, const char* const* argv);

}  // namespace wick::cli
