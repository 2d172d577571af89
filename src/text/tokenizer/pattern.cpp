#include "text/tokenizer/pattern.h"

#ifndef PCRE2_CODE_UNIT_WIDTH
#define PCRE2_CODE_UNIT_WIDTH 8
#endif
#include <pcre2.h>

#include <array>
#include <optional>

#include "core/fail.h"
#include "text/tokenizer/oniguruma.h"

namespace wick::tokenization {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <typename T>
Owned<T> own(T* object, void (*release)(T*)) {
  if (object == nullptr) fail("tokenizer: out of memory for a regular expression");
  return {object, release};
}

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string describe(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

}  // namespace

struct Pattern::Code {
  Owned<pcre2_code> compiled;
  bool has_jit;
};

Pattern::Pattern(std::string_view source) : source_(source) {
  if (!is_utf8(source)) fail("a pattern is not UTF-8");
  if (source.size() > kMaxPatternBytes) {
    fail("the pattern {} is longer than the limit of {} bytes", quote(source), kMaxPatternBytes);
  }
}

Pattern Pattern::literal(std::string_view text) { return text.empty() ? regex("") : Pattern(text); }

Pattern Pattern::regex(std::string_view source) {
  Pattern pattern(source);
  const std::string translated = oniguruma_to_pcre2(source);
  const auto context = own(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  int error = 0;
  PCRE2_SIZE offset = 0;
  Owned<pcre2_code> compiled(
      pcre2_compile(code_units(translated), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, context.get()),
      pcre2_code_free);
  if (!compiled) fail("the pattern {} cannot be compiled: {}", quote(source), describe(error));
  // Where executable memory is forbidden, the interpreter does the same work more slowly.
  const bool has_jit = pcre2_jit_compile(compiled.get(), PCRE2_JIT_COMPLETE) == 0;
  pattern.code_ = std::make_shared<const Code>(Code{std::move(compiled), has_jit});
  return pattern;
}

class Matcher::Engine {
 public:
  Engine() {
    // PCRE2's own count restarts at each position and overlooks scanning, so callouts replace it.
    pcre2_set_callout(context_.get(), charge, this);
    pcre2_set_match_limit(context_.get(), UINT32_MAX);
    pcre2_set_heap_limit(context_.get(), kMaxMatchStackBytes >> 10);
  }

  void find_all(const Pattern& pattern, std::string_view text, std::vector<Span>& matches) {
    steps_left_ += kMatchStepsPerByte * std::ssize(text);
    last_position_ = 0;
    std::size_t from = 0;
    while (const std::optional<Span> match = find(pattern, text, from)) {
      // An empty match does not count right after another match.
      if (!match->empty() || matches.empty() || matches.back().end != match->end) {
        matches.push_back(*match);
      }
      if (match->end == text.size()) break;
      from = match->empty() ? char_at(text, match->end).end : match->end;
    }
  }

 private:
  /// A callout costs one step, and one for each byte that matching has moved since the last.
  static int charge(pcre2_callout_block* block, void* self) {
    Engine& engine = *static_cast<Engine*>(self);
    const auto position = static_cast<std::int64_t>(block->current_position);
    engine.steps_left_ -= 1 + std::abs(position - engine.last_position_);
    engine.last_position_ = position;
    return engine.steps_left_ < 0 ? PCRE2_ERROR_CALLOUT : 0;
  }

  std::optional<Span> find(const Pattern& pattern, std::string_view text, std::size_t from) {
    // Checking the UTF-8 again for each match would take quadratic time.
    const auto run = pattern.code_->has_jit ? pcre2_jit_match : pcre2_match;
    const int status = run(pattern.code_->compiled.get(), code_units(text), text.size(), from,
                           PCRE2_NO_UTF_CHECK, match_.get(), context_.get());
    if (status >= 0) {
      const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match_.get());
      return Span{bounds[0], bounds[1]};
    }
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status == PCRE2_ERROR_JIT_STACKLIMIT && !stack_) {
      // The default 32 KiB serve all but a repeated group over a long run.
      stack_ =
          own(pcre2_jit_stack_create(1 << 20, kMaxMatchStackBytes, nullptr), pcre2_jit_stack_free);
      pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
      return find(pattern, text, from);
    }
    fail(
        "tokenizer: the pattern {} backtracks too much on this text ({}); shorten the text or "
        "simplify the pattern",
        quote(pattern.source()),
        status == PCRE2_ERROR_CALLOUT ? "step limit reached" : describe(status));
  }

  Owned<pcre2_match_data> match_ = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context_ =
      own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Owned<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
  std::int64_t steps_left_ = kBaseMatchSteps;
  std::int64_t last_position_ = 0;
};

Matcher::Matcher() = default;
Matcher::~Matcher() = default;

const std::vector<Span>& Matcher::find_all(const Pattern& pattern, std::string_view text) {
  matches_.clear();
  if (pattern.is_literal()) {
    const std::string_view literal = pattern.source();
    for (std::size_t begin = text.find(literal); begin != std::string_view::npos;
         begin = text.find(literal, begin + literal.size())) {
      matches_.push_back({begin, begin + literal.size()});
    }
  } else if (!text.empty()) {
    if (!engine_) engine_ = std::make_unique<Engine>();
    engine_->find_all(pattern, text, matches_);
  }
  return matches_;
}

}  // namespace wick::tokenization
