#include "cli/parser.h"

#include <CLI/CLI.hpp>

#include "cli/console.h"
#include "core/fail.h"

namespace wick::cli {
namespace {

bool takes_value(const CLI::App& wick, const std::string& flag) {
  const auto has_it = [&](const CLI::App* command) {
    const CLI::Option* option = command->get_option_no_throw(flag);
    return option != nullptr && option->get_items_expected_min() > 0;
  };
  return flag.starts_with('-') && !wick.get_subcommands(has_it).empty();
}

/// In the order that CLI11 wants, and with `--flag=` spelt as `--flag ""`: CLI11 would pass over
/// the empty value and take the next argument for it.
std::vector<std::string> reversed_arguments(const CLI::App& wick, int argc,
                                            const char* const* argv) {
  std::vector<std::string> words;
  bool is_value = false;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    const std::string flag = word.substr(0, word.size() - 1);
    if (!is_value && word.ends_with('=') && takes_value(wick, flag)) {
      words.insert(words.end(), {flag, std::string()});
    } else {
      words.push_back(word);
    }
    is_value = !is_value && takes_value(wick, word);
  }
  return {words.rbegin(), words.rend()};
}

}  // namespace

void Flag::require() const { option_->required(); }
void Flag::allow_repeats() const { option_->take_all(); }
void Flag::imply(const std::string& value) const { option_->expected(0, 1)->default_str(value); }
void Flag::need(Flag other) const { option_->needs(other.option_); }
void Flag::exclude(Flag other) const { option_->excludes(other.option_); }
bool Flag::is_given() const { return option_->count() > 0; }
std::string Flag::name() const { return option_->get_name(); }

Flag Flags::value(const std::string& names, const std::string& placeholder, const std::string& help,
                  std::function<void(const std::string&)> take) {
  // A check sees the very text, whereas a callback gets CLI11's reading of "{}" and "[a,b]".
  const auto check = [take = std::move(take)](const std::string& text) -> std::string {
    try {
      take(text);
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  };
  CLI::Option* option = app_.add_option(names, CLI::callback_t(), help);
  return Flag(option->check(check)->type_name(placeholder)->group(heading_));
}

Flag Flags::on_or_off(const std::string& names, const std::string& help,
                      std::function<void(bool)> take) {
  const auto weigh = [take = std::move(take)](std::int64_t balance) { take(balance > 0); };
  return Flag(app_.add_flag_function(names, weigh, help)->group(heading_));
}

void Syntax::remove(const std::string& name) {
  if (CLI::Option* option = app_.get_option_no_throw(name)) app_.remove_option(option);
}

void Syntax::end_help_with(const std::string& text) { app_.footer(text); }

void Syntax::check_finally(std::function<void()> check) {
  app_.parse_complete_callback([check = std::move(check)] {
    try {
      check();
    } catch (const Error& error) {
      throw CLI::ValidationError(error.what());
    }
  });
}

Action parse_arguments(const Program& program, int argc, const char* const* argv) {
  CLI::App wick(program.description, "wick");
  wick.set_version_flag("--version", "wick " WICK_VERSION, "Print the version and exit");
  wick.require_subcommand(0, 1);
  wick.get_formatter()->label("SUBCOMMAND", "COMMAND");

  Action chosen;
  for (const Subcommand& command : program.commands) {
    CLI::App& app = *wick.add_subcommand(command.name, command.help)->group("Commands");
    Syntax syntax(app);
    app.final_callback([&chosen, action = command.define(syntax)] { chosen = action; });
  }
  wick.footer(fmt::format("Example:\n  {}\n\n`wick COMMAND --help` lists a command's flags.",
                          program.example));

  try {
    wick.parse(reversed_arguments(wick, argc, argv));
    if (!chosen) throw CLI::ValidationError("name a command, such as generate or chat");
    return chosen;
  } catch (const CLI::CallForVersion& version) {
    return [text = std::string(version.what())] { print(text + "\n"); };
  } catch (const CLI::CallForHelp&) {
    return [text = wick.help()] { print(text); };
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> given = wick.get_subcommands();
    const std::string command = given.empty() ? "wick" : "wick " + given.front()->get_name();
    throw UsageError(fmt::format("{}; see `{} --help`", escape_controls(error.what()), command));
  }
}

}  // namespace wick::cli
