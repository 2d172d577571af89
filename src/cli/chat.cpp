#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/process.h"
#include "cli/reply.h"
#include "cli/shared_flags.h"
#include "cli/tensor_parallel.h"
#include "core/fail.h"
#include "core/os/system.h"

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
  end_line_from_signal_handler();
  std::_Exit(0);  // Nothing is buffered or unsaved between replies.
}

/// The next line that is not blank, or nothing at the end of the input.
std::optional<std::string> read_turn() {
  const bool interactive = os::is_terminal(stdin);
  for (int c = 0; c != EOF;) {
    if (interactive) std::fputs("> ", stderr);
    std::string line;
    for (c = read_input_byte(); c != EOF && c != '\n'; c = read_input_byte()) {
      if (std::ssize(line) == kMaxInputBytes) {
        fail("a line of input is longer than the limit of {}", format_bytes(kMaxInputBytes));
      }
      line += static_cast<char>(c);
    }
    if (std::ferror(stdin) != 0) fail("cannot read standard input");
    if (interactive && c == EOF) report("");
    // A file from Windows has these.
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    if (line.ends_with('\r')) line.pop_back();
    if (line.find_first_not_of(" \t") != std::string::npos) return line;
  }
  return std::nullopt;
}

class Session {
 public:
  Session(const ChatCommand& command, GeneratorLoader& loader)
      : command_(command), text_(loader.text()), generator_(loader.load()) {
    if (command.system) history_.push_back({"system", *command.system});
  }

  void answer(const std::string& text) {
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
    history_.push_back({"assistant", reply.text});
  }

 private:
  std::int64_t count_tokens(const std::vector<Message>& messages) const {
    return std::ssize(text_.encode_chat(messages));
  }

  /// The history and the new message, less as many of the oldest turns as leave room for a reply.
  std::vector<Message> fitted_history(const std::string& text) const {
    const std::int64_t context = generator_.context();
    const std::int64_t room = std::min(command_.sampling.max_tokens.value_or(context), context / 4);
    const std::ptrdiff_t oldest = command_.system ? 1 : 0;
    std::vector<Message> messages = history_;
    messages.push_back({"user", text});

    std::int64_t tokens = count_tokens(messages);
    int forgotten = 0;
    for (; tokens + room > context && std::ssize(messages) > oldest + 1; ++forgotten) {
      messages.erase(messages.begin() + oldest, messages.begin() + oldest + 2);
      tokens = count_tokens(messages);
    }
    if (tokens >= context) {
      fail("the message needs {} tokens, but the context holds {}; shorten it or raise --context",
           tokens, context);
    }
    if (forgotten > 0) {
      warn("the context of {} tokens is full, so the oldest {} forgotten", context,
           forgotten == 1 ? "turn is" : fmt::format("{} turns are", forgotten));
    }
    return messages;
  }

  const ChatCommand& command_;
  std::vector<Message> history_;
  TextFiles text_;
  Generator generator_;
};

}  // namespace

void add_flags(Syntax& syntax, ChatCommand& command) {
  add_decoder_flags(syntax, command.model);
  syntax.under("Prompt").text("--system", "TEXT", command.system, "The system message");
  add_sampling_flags(syntax, command.sampling);
  syntax.end_help_with(
      "Each line is one turn. Ctrl-C stops a reply; at the prompt, Ctrl-C or Ctrl-D exits.");
}

void run(const ChatCommand& command) {
  with_ranks(command.model, [&](const SharedRanks& ranks) {
    GeneratorLoader loader = open_model(command.model, ranks);
    // What refuses the shortest of messages would refuse every turn.
    loader.check(loader.text().encode_chat(first_turn(command.system, "a")), command.sampling);
    Session session(command, loader);
    std::signal(SIGINT, on_interrupt);
    while (const std::optional<std::string> text = read_turn()) session.answer(*text);
  });
}

}  // namespace wick::cli
