#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <numeric>

#include "cli/console.h"
#include "cli/peer_names.h"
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

/// CLI11 would not get to name such a flag, since it takes -ngl for -n with a value, and -hf for
/// -h.
void refuse_peer_flag(const CLI::App& wick, const std::string& command, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  for (const PeerName& peer : find_peer_names(name)) {
    const auto lacks_only_that_name = [&](const CLI::App* each) {
      return each->get_name() == command && each->get_option_no_throw(name) == nullptr &&
             (peer.own_name.empty() ||
              each->get_option_no_throw(std::string(peer.own_name)) != nullptr);
    };
    if (!wick.get_subcommands(lacks_only_that_name).empty())
      throw UsageError(fmt::format("{}; see `wick {} --help`", peer.advice(), command));
  }
}

/// In the order that CLI11 wants, and with `--flag=` spelt as `--flag ""`: CLI11 would pass over
/// the empty value and take the next argument for it.
std::vector<std::string> reversed_arguments(const CLI::App& wick, int argc,
                                            const char* const* argv) {
  std::vector<std::string> words;
  bool is_value = false;
  for (int i = 1; i < argc; ++i) {
    const std::string word = argv[i];
    if (!is_value) refuse_peer_flag(wick, argv[1], word);
    const std::string flag = word.substr(0, word.size() - 1);
    if (!is_value && word.ends_with('=') && takes_value(wick, flag)) {
      words.insert(words.end(), {flag, std::string()});
    } else {
      words.push_back(word);
    }
    is_value = !is_value && takes_value(wick, word);
  }
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  return {words.rbegin(), words.rend()};
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i <= b.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// Names the first word that `command` did not take, and what it may be a slip for.
std::string describe_unexpected(const CLI::App& command, const std::string& word) {
  const std::vector<PeerName> peers = find_peer_names(word);
  if (!peers.empty() && command.get_parent() == nullptr && !word.starts_with('-'))
    return peers.front().advice();
  std::vector<std::string> known;
  for (const CLI::App* each : command.get_subcommands({})) known.push_back(each->get_name());
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  const std::string typed = word.substr(0, word.find('='));
  const auto distance = [&](const std::string& name) { return edit_distance(typed, name); };
  const std::string nearest = std::ranges::min(known, {}, distance);
  constexpr std::size_t kMaxSlips = 2;
  const bool is_slip = nearest != typed && distance(nearest) <= kMaxSlips;
  return fmt::format("{} was not expected{}", quote(word),
                     is_slip ? fmt::format(" (did you mean {}?)", nearest) : "");
}

/// CLI11 marks a flag that switches off with its value.
std::string help_of(const CLI::App& wick) {
  constexpr std::string_view kMark = "{false}";
  std::string text = wick.help();
  for (std::size_t at = 0; (at = text.find(kMark, at)) != text.npos;) text.erase(at, kMark.size());
  return text;
}

}  // namespace

void Flag::require() const { option_->required(); }
void Flag::allow_repeats() const { option_->take_all(); }
void Flag::imply(const std::string& value) const {
  option_->expected(0, 1)->default_str(value)->option_text("[" + option_->get_type_name() + "]");
}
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

std::vector<FlagOutline> outline_of(const Subcommand& command) {
  CLI::App app;
  Syntax syntax(app);
  const Action keeps_targets_alive = command.define(syntax);
  std::vector<FlagOutline> flags;
  for (const CLI::Option* option : std::as_const(app).get_options()) {
    if (option->get_group().empty()) continue;
    FlagOutline& flag = flags.emplace_back(FlagOutline{.is_positional = option->get_positional()});
    for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    if (option->get_items_expected_min() > 0) flag.placeholder = option->get_type_name();
  }
  return flags;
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
    return [text = help_of(wick)] { print(text); };
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> given = wick.get_subcommands();
    const std::string command = given.empty() ? "wick" : "wick " + given.front()->get_name();
    // A mistyped flag is the cause of the errors that CLI11 would report first, such as its
    // absence.
    const std::vector<std::string> unexpected = wick.remaining(true);
    const std::string cause =
        unexpected.empty() || unexpected.front() == "--"
            ? escape_controls(error.what())
            : describe_unexpected(given.empty() ? wick : *given.front(), unexpected.front());
    throw UsageError(fmt::format("{}; see `{} --help`", cause, command));
  }
}

}  // namespace wick::cli
