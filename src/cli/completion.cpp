#include "cli/completion.h"

#include <algorithm>
#include <array>
#include <vector>

#include "cli/commands.h"
#include "cli/console.h"
#include "core/fail.h"
#include "io/hub_cache.h"
#include "io/hub_settings.h"

namespace wick::cli {
namespace {

struct ShellScript {
  std::string_view shell;
  std::string_view text;
};

constexpr auto kShellScripts = std::to_array<ShellScript>({
    {"bash", R"sh(_wick() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete-word "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _wick wick
)sh"},
    {"fish", R"sh(function __wick_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l found ($words[1] complete-word $words[2..] "$last" 2>/dev/null)
    string join \n -- $found
    set -q found[1]; or __fish_complete_path "$last"
end
complete -c wick -f -a '(__wick_complete)'
)sh"},
    {"zsh", R"sh(_wick() {
  local -a found=(${(f)"$(${~words[1]} complete-word "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -a found || _files
}
compdef _wick wick
)sh"},
});

std::vector<std::string> cached_ids() { return hub::Cache::repos(hub::cache_folder()); }

/// What may stand for a placeholder of the help.
std::vector<std::string> values_for(const FlagOutline& flag) {
  if (flag.placeholder == "MODEL") return cached_ids();
  std::vector<std::string> values;
  if (flag.placeholder == "SHELL") {
    for (const ShellScript& script : kShellScripts) values.emplace_back(script.shell);
  }
  return values;
}

bool is_flag(std::string_view word) { return word.starts_with('-'); }

/// Null unless `word` names a flag that takes a value.
const FlagOutline* flag_with_value(std::span<const FlagOutline> flags, const std::string& word) {
  const auto found = std::ranges::find_if(flags, [&](const FlagOutline& flag) {
    return !flag.placeholder.empty() && std::ranges::count(flag.names, word) > 0;
  });
  return found == flags.end() ? nullptr : &*found;
}

std::vector<std::string> candidates(std::span<const Subcommand> commands,
                                    std::span<const char* const> words) {
  std::vector<std::string> found;
  if (words.size() == 1) {
    for (const Subcommand& command : commands) found.push_back(command.name);
    return found;
  }
  const auto command = std::ranges::find(commands, std::string(words.front()), &Subcommand::name);
  if (command == commands.end()) return found;

  const std::vector<FlagOutline> flags = outline_of(*command);
  bool has_operand = false;
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    const FlagOutline* const flag = flag_with_value(flags, words[i]);
    if (flag != nullptr && ++i == words.size() - 1) return values_for(*flag);
    has_operand |= flag != nullptr ? flag->placeholder == "MODEL" : !is_flag(words[i]);
  }
  if (!is_flag(words.back())) {
    // After the model comes a file, which the shell completes.
    const auto positional = std::ranges::find(flags, true, &FlagOutline::is_positional);
    return has_operand || positional == flags.end() ? found : values_for(*positional);
  }
  for (const FlagOutline& flag : flags) {
    std::ranges::copy_if(flag.names, std::back_inserter(found),
                         [](const std::string& name) { return name.starts_with("--"); });
  }
  return found;
}

}  // namespace

void print_completions(std::span<const Subcommand> commands, std::span<const char* const> words) {
  if (words.empty()) return;
  std::string lines;
  for (const std::string& candidate : candidates(commands, words)) {
    if (candidate.starts_with(words.back())) lines += candidate + '\n';
  }
  print(lines);
}

void add_flags(Syntax& syntax, CompletionCommand& command) {
  const auto script_for = [](const std::string& shell) {
    const auto script = std::ranges::find(kShellScripts, shell, &ShellScript::shell);
    if (script == kShellScripts.end()) fail("expected bash, fish or zsh, found {}", quote(shell));
    return script->text;
  };
  syntax.under("Options")
      .parsed("shell", "SHELL", command.script, script_for, "bash, fish or zsh")
      .require();
  syntax.end_help_with(
      "In ~/.bashrc:                  eval \"$(wick completion bash)\"\n"
      "In ~/.zshrc, after compinit:   eval \"$(wick completion zsh)\"\n"
      "In ~/.config/fish/config.fish: wick completion fish | source");
}

void run(const CompletionCommand& command) { print(command.script); }

}  // namespace wick::cli
