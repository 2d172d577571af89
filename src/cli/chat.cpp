#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/line_editor.h"
#include "cli/process.h"
#include "cli/reply.h"
#include "cli/shared_flags.h"
#include "cli/tensor_parallel.h"
#include "cli/terminal.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "core/utf8.h"
#include "io/ascii.h"

namespace wick::cli {
namespace {

std::atomic<bool> replying = false;
std::atomic<bool> interrupted = false;

void on_interrupt(int signal) {
  std::signal(signal, on_interrupt);  // Windows forgets a handler once it is called.
  if (replying) {
    interrupted = true;
    return;
  }
  TerminalInput::restore();
  end_line_from_signal_handler();
  std::_Exit(0);  // Nothing is buffered or unsaved between replies.
}

/// With its end, which only the last line lacks.
std::string read_piped_line() {
  std::string line;
  for (int c = 0; c != '\n' && (c = std::getchar()) != EOF;) {
    if (std::ssize(line) == kMaxInputBytes) {
      fail("a line of input is longer than the limit of {}", format_bytes(kMaxInputBytes));
    }
    line += static_cast<char>(c);
  }
  if (std::ferror(stdin) != 0) fail("cannot read standard input");
  return line;
}

class Session {
 public:
  Session(const ChatCommand& command, GeneratorLoader& loader)
      : command_(command), text_(loader.text()), generator_(loader.load()) {
    if (command.system) history_.push_back({"system", *command.system});
  }

  void clear() { history_.resize(command_.system ? 1 : 0); }

  void answer(const std::string& text) {
    if (text.find_first_not_of(" \t\n") == std::string::npos) return;
    try {
      history_ = fitted_history(text);
    } catch (const Error& error) {
      return report(fmt::format("error: {}; this turn is left out", error.what()));
    }
    GenerateOptions options = with_streaming(command_.sampling, command_.json);
    options.cancel = &interrupted;
    interrupted = false;
    replying = true;
    const Completion reply = generator_.chat(history_, options);
    replying = false;
    finish_reply(reply, command_.json);
    history_.push_back(reply.message());
  }

 private:
  std::int64_t count_tokens(const std::vector<Message>& messages) const {
    return std::ssize(text_.encode_chat(messages, command_.sampling.reasoning_effort));
  }

  /// The history and the new message, less the oldest turns if they leave no room for a reply.
  std::vector<Message> fitted_history(const std::string& text) const {
    const std::int64_t context = generator_.context();
    const std::int64_t limit =
        context - std::min(command_.sampling.max_tokens.value_or(context), context / 4);
    const std::int64_t oldest = command_.system ? 1 : 0;
    const auto without = [&](std::int64_t turns) {
      std::vector<Message> messages = history_;
      messages.erase(messages.begin() + oldest, messages.begin() + oldest + 2 * turns);
      messages.push_back({"user", text});
      return messages;
    };
    if (count_tokens(without(0)) <= limit) return without(0);

    const std::int64_t turns = (std::ssize(history_) - oldest) / 2;
    const std::int64_t tokens = count_tokens(without(turns));
    if (tokens >= context) {
      fail("the message needs {} tokens, but the context holds {}; shorten it or raise --context",
           tokens, context);
    }
    // What stays has to be read again, so half of the room is freed, for many turns to come.
    const std::int64_t target = std::midpoint(tokens, limit);
    std::int64_t forgotten = 0;
    for (std::int64_t enough = turns; forgotten < enough;) {
      const std::int64_t middle = std::midpoint(forgotten, enough);
      if (count_tokens(without(middle)) <= target) {
        enough = middle;
      } else {
        forgotten = middle + 1;
      }
    }
    if (forgotten > 0) {
      warn("the context of {} tokens is full, so the oldest {} forgotten", context,
           forgotten == 1 ? "turn is" : fmt::format("{} turns are", forgotten));
    }
    return without(forgotten);
  }

  const ChatCommand& command_;
  std::vector<Message> history_;
  TextFiles text_;
  Generator generator_;
};

void answer_piped_lines(Session& session) {
  for (bool has_more = true; has_more;) {
    const std::string line = read_piped_line();
    has_more = line.ends_with('\n');
    session.answer(std::string(without_line_end(without_byte_order_mark(line))));
  }
}

constexpr std::string_view kFence = R"(""")";
constexpr std::string_view kCommandHelp = R"(/clear      Forget the conversation
/help       Show this
/bye        Leave, as Ctrl-D does
"""         Begin a message of several lines, and end it
Ctrl-C      Stop a reply)";
constexpr std::string_view kKeyHelp = R"(Alt-Enter   Begin another line; a paste keeps its lines too
Up, Ctrl-R  Recall an earlier message, or search for one)";

/// Reads on to the fence that closes `text`. Nothing if Ctrl-C or Ctrl-D comes first.
std::optional<std::string> read_fenced(LineEditor& editor, std::string text) {
  while (!text.ends_with(kFence)) {
    const std::optional<std::string> line = editor.read(". ");
    if (!line) return std::nullopt;
    text += '\n' + *line;
  }
  text.resize(text.size() - kFence.size());
  return std::string(ascii::trim(text, "\n"));
}

/// Only a lone word is a command, so a message may start with a path or a comment.
bool is_command(std::string_view line) {
  return line == "/?" || (line.starts_with('/') && ascii::is_word(line.substr(1), ""));
}

void answer_typed_lines(Session& session, const TerminalInput& terminal) {
  LineEditor editor(terminal);
  report("/help lists the commands, and /bye leaves.");
  while (const std::optional<std::string> line = editor.read("> ")) {
    const std::string_view word = ascii::trim(*line);
    if (line->starts_with(kFence)) {
      if (const auto text = read_fenced(editor, line->substr(kFence.size()))) session.answer(*text);
    } else if (!is_command(word)) {
      session.answer(*line);
    } else if (word == "/bye" || word == "/exit" || word == "/quit") {
      return;
    } else if (word == "/clear") {
      session.clear();
      report("The conversation is forgotten.");
    } else if (word == "/help" || word == "/?") {
      report(kCommandHelp);
      if (editor.has_keys()) report(kKeyHelp);
    } else {
      report(fmt::format("There is no command {0}. See /help, or send it as {1}{0}{1}.", word,
                         kFence));
    }
  }
}

}  // namespace

void add_flags(Syntax& syntax, ChatCommand& command) {
  add_decoder_flags(syntax, command.model);
  add_template_flag(syntax, command.model);
  add_adapter_flag(syntax, command.model);
  syntax.under("Prompt").text("--system", "TEXT", command.system, "The system message");
  add_effort_flag(syntax.under("Prompt"), command.sampling);
  add_sampling_flags(syntax, command.sampling);
  syntax.end_help_with(
      "Each line is one turn. Ctrl-C stops a reply; Ctrl-D exits.\n"
      "On a terminal, /help lists commands and keys.");
}

void run(const ChatCommand& command) {
  with_ranks(command.model, [&](const SharedRanks& ranks) {
    const TerminalInput terminal;
    GeneratorLoader loader = open_model(command.model, ranks);
    // What refuses the shortest of messages would refuse every turn.
    const std::vector<Message> shortest = first_turn(command.system, "a");
    loader.check(loader.text().encode_chat(shortest, command.sampling.reasoning_effort),
                 command.sampling);
    Session session(command, loader);
    std::signal(SIGINT, on_interrupt);
    if (os::is_terminal(stdin)) {
      answer_typed_lines(session, terminal);
    } else {
      answer_piped_lines(session);
    }
  });
}

}  // namespace wick::cli
