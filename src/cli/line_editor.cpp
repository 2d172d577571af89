#include "cli/line_editor.h"

#include <cstdio>

#include "cli/console.h"
#include "cli/inputs.h"
#include "core/environment.h"
#include "core/os/system.h"

#ifdef WICK_HAS_LIBEDIT
#include <histedit.h>

#include <array>
#include <clocale>
#include <cwchar>
#include <string_view>
#include <utility>
#endif

namespace wick::cli {

#ifdef WICK_HAS_LIBEDIT
namespace {

constexpr int kRememberedEntries = 1000;

/// libedit's own are those of Emacs, and lack some that a shell's users expect.
constexpr auto kKeyBindings = std::to_array<std::pair<const char*, const char*>>({
    {"\\e[200~", "wick-paste"},
    {"\\e\\n", "wick-new-line"},  // Alt-Enter.
    {"^C", "wick-cancel"},
    {"^I", "ed-insert"},
    {"^R", "em-inc-search-prev"},
    {"^W", "ed-delete-prev-word"},
    {"\\e[1~", "ed-move-to-beg"},  // Home, Delete, End, Page Up and Page Down.
    {"\\e[3~", "ed-delete-next-char"},
    {"\\e[4~", "ed-move-to-end"},
    {"\\e[5~", "ed-search-prev-history"},
    {"\\e[6~", "ed-search-next-history"},
    {"\\e[1;5C", "em-next-word"},  // The arrows with Ctrl, and with Alt.
    {"\\e[1;5D", "ed-prev-word"},
    {"\\e[1;3C", "em-next-word"},
    {"\\e[1;3D", "ed-prev-word"},
});

/// libedit drops what its locale cannot decode, and a container's decodes only ASCII. This gives
/// the thread one for UTF-8, and leaves the rest of the process as it is.
class Utf8Locale {
 public:
  Utf8Locale() : own_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), found_(uselocale(own_)) {}
  ~Utf8Locale() {
    uselocale(found_);
    if (own_ != nullptr) freelocale(own_);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;

  bool is_available() const { return own_ != nullptr; }

 private:
  locale_t own_;
  locale_t found_;
};

unsigned char insert(EditLine* editor, const std::wstring& text) {
  return el_winsertstr(editor, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
}

unsigned char insert_line_end(EditLine* editor, int /*key*/) { return insert(editor, L"\n"); }

/// Up to its closing bracket, a paste is text, whatever keys it spells.
unsigned char insert_paste(EditLine* editor, int /*key*/) {
  constexpr std::wstring_view kClosingBracket = L"\x1b[201~";
  std::wstring text;
  for (wchar_t c = 0; !text.ends_with(kClosingBracket);) {
    if (el_wgetc(editor, &c) != 1) return CC_EOF;
    if (c != 0) text += c;
  }
  text.resize(text.size() - kClosingBracket.size());
  return insert(editor, text);
}

}  // namespace

class LineEditor::Library {
 public:
  /// Null if the terminal does not suit it.
  static std::unique_ptr<Library> open(const TerminalInput& terminal) {
    const Utf8Locale locale;
    const bool can_draw = os::is_terminal(stderr) && env("TERM").value_or("dumb") != "dumb";
    if (!can_draw || !locale.is_available()) return nullptr;
    terminal.bracket_pastes();
    return std::make_unique<Library>();
  }

  Library()
      : history_(history_init(), history_end),
        editor_(el_init("wick", stdin, stderr, stderr), el_end) {
    if (!history_ || !editor_) throw std::bad_alloc();
    HistEvent event{};
    history(history_.get(), &event, H_SETSIZE, kRememberedEntries);
    history(history_.get(), &event, H_SETUNIQUE, 1);

    EditLine* const editor = editor_.get();
    el_set(editor, EL_HIST, history, history_.get());
    el_set(editor, EL_CLIENTDATA, this);
    el_set(editor, EL_PROMPT, prompt_of);
    el_set(editor, EL_EDITOR, "emacs");
    // Between reads the terminal stays as TerminalInput has it, and loses nothing of a long line.
    el_set(editor, EL_SETTY, "-x", "-icanon", "-echo", nullptr);
    // Enter gives the same byte whether it is typed at the prompt or ahead of it.
    el_set(editor, EL_SETTY, "-d", "-inlcr", nullptr);
    // At the prompt Ctrl-C is a key, and no signal.
    el_set(editor, EL_SETTY, "-d", "intr=", nullptr);
    el_wset(editor, EL_ADDFN, L"wick-cancel", L"Drop the line, or leave", cancel);
    el_wset(editor, EL_ADDFN, L"wick-paste", L"Insert a bracketed paste", insert_paste);
    el_wset(editor, EL_ADDFN, L"wick-new-line", L"Begin another line", insert_line_end);
    for (const auto& [keys, command] : kKeyBindings)
      el_set(editor, EL_BIND, keys, command, nullptr);
    el_source(editor, nullptr);  // The user's ~/.editrc.
  }

  std::optional<std::string> read(const char* prompt) {
    const Utf8Locale locale;
    prompt_ = prompt;
    was_cancelled_ = false;
    // libedit would draw the prompt before it sets its mode, and a Ctrl-C in between be a signal.
    el_set(editor_.get(), EL_PREP_TERM, 1);
    int count = 0;
    const char* const line = el_gets(editor_.get(), &count);
    if (line == nullptr) return std::nullopt;
    std::string text(without_line_end(line));
    HistEvent event{};
    if (!text.empty()) history(history_.get(), &event, H_ENTER, text.c_str());
    return text;
  }

 private:
  static Library& of(EditLine* editor) {
    void* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return *static_cast<Library*>(self);
  }

  static const char* prompt_of(EditLine* editor) { return of(editor).prompt_; }

  /// Drops what has been typed, as a shell does. If that is nothing, only a second press ends the
  /// input, since the first may have been meant for a reply that had just ended.
  static unsigned char cancel(EditLine* editor, int /*key*/) {
    const LineInfoW* const line = el_wline(editor);
    if (const auto length = static_cast<int>(line->lastchar - line->buffer); length > 0) {
      el_cursor(editor, length);
      el_wdeletestr(editor, length);
      return CC_REFRESH;
    }
    if (std::exchange(of(editor).was_cancelled_, true)) return CC_EOF;
    report("\nTo leave, press Ctrl-C again.");
    return CC_REDISPLAY;
  }

  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  const char* prompt_ = "";
  bool was_cancelled_ = false;
};
#else
class LineEditor::Library {
 public:
  static std::unique_ptr<Library> open(const TerminalInput& /*terminal*/) { return nullptr; }
  std::optional<std::string> read(const char* /*prompt*/) { return std::nullopt; }
};
#endif

namespace {

std::optional<std::string> read_plain_line(const char* prompt) {
  std::fputs(prompt, stderr);
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string piece = TerminalInput::read();
    if (piece.empty()) return std::nullopt;
    line += piece;
  }
  return std::string(without_line_end(line));
}

}  // namespace

LineEditor::LineEditor(const TerminalInput& terminal) : library_(Library::open(terminal)) {}
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read(const char* prompt) {
  const bool edits = library_ && !TerminalInput::has_early_lines();
  std::optional<std::string> line = edits ? library_->read(prompt) : read_plain_line(prompt);
  if (!line) report("");
  return line;
}

}  // namespace wick::cli
