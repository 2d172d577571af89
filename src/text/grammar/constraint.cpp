#include "text/grammar/constraint.h"

#include "text/grammar/plain_tokens.h"
#include "text/grammar/reply_matcher.h"

namespace wick::grammar {
namespace {

class ReplyConstraint final : public TokenConstraint {
 public:
  ReplyConstraint(std::shared_ptr<const TokenIndex> index, const CompiledForm& form,
                  const ConstraintOptions& options)
      : index_(std::move(index)),
        matcher_(form, options),
        cursor_(matcher_.start()),
        plain_(*index_),
        mask_(index_->size()),
        end_tokens_(options.end_tokens) {
    if (options.reasoning) past_reasoning_ = index_->running_past(options.reasoning->close.back());
  }

  void fill_mask(std::span<std::uint32_t> words) override {
    for (bool is_narrowest = false; !find_tokens(is_narrowest);) {
      is_narrowest = !matcher_.json().narrow(cursor_.json);
    }
    const std::span found = mask_.words().first(std::min(words.size(), mask_.words().size()));
    std::ranges::fill(std::ranges::copy(found, words.begin()).out, words.end(), 0);
    const bool is_whole = matcher_.is_whole(cursor_);
    for (const TokenId id : end_tokens_) {
      if (id < 0 || id / TokenMask::kWordBits >= std::ssize(words)) continue;
      std::uint32_t& word = words[id / TokenMask::kWordBits];
      word = is_whole ? word | TokenMask::bit_of(id) : word & ~TokenMask::bit_of(id);
    }
    if (std::ranges::all_of(words, [](std::uint32_t word) { return word == 0; })) {
      fail("schema: no token of this vocabulary can continue the reply");
    }
  }

  void accept(TokenId token) override {
    if (is_ended_ || !take(token)) fail("schema: the token {} cannot continue the reply", token);
  }

  bool is_exhausted() const override { return is_ended_ || is_exhausted_; }

 private:
  using Cursor = ReplyMatcher::Cursor;
  using Phase = ReplyMatcher::Phase;

  std::int64_t steps() { return matcher_.json().steps() + plain_.steps(); }
  bool is_overdue() { return steps() > last_step_; }

  /// Fills `mask_`, or returns false if that takes too long.
  bool find_tokens(bool takes_any_time) {
    last_step_ = takes_any_time ? INT64_MAX : steps() + kMaxMaskSteps;
    mask_.clear();
    if (is_ended_) return true;
    if (cursor_.phase == Phase::kReasoning) {
      mask_.add(index_->used());
      for (const TokenId id : past_reasoning_) {
        if (is_overdue()) break;
        if (!allows(id)) mask_.remove(id);
      }
      return !is_overdue();
    }
    std::vector<OpenString> strings;
    if (cursor_.phase == Phase::kValue && cursor_.opened == kAbsent) {
      strings = matcher_.json().open_strings(cursor_.json);
    }
    for (const OpenString& string : strings) {
      if (!is_overdue()) plain_.add(string, mask_);
    }
    const TokenTrie& others = strings.empty() ? index_->ordinary() : index_->irregular();
    walk(others, others.root(), cursor_, false);
    walk(index_->special(), index_->special().root(), cursor_, true);
    return !is_overdue();
  }

  /// Adds the tokens below `node` that may follow, where `cursor` has read the node's text.
  void walk(const TokenTrie& trie, const TokenTrie::Node& node, const Cursor& cursor,
            bool is_special) {
    for (const TokenTrie::Node& child : trie.children(node)) {
      if (is_overdue()) return;
      Cursor next = cursor;
      if (!matcher_.step(next, static_cast<char>(child.label), is_special)) continue;
      for (const TokenId id : trie.tokens(child)) mask_.add(id);
      walk(trie, child, next, is_special);
    }
  }

  bool allows(TokenId token) {
    Cursor next = cursor_;
    const bool is_special = index_->is_special(token);
    return std::ranges::all_of(index_->bytes(token),
                               [&](char byte) { return matcher_.step(next, byte, is_special); });
  }

  /// Changes nothing if it returns false.
  bool take(TokenId token) {
    if (std::ranges::count(end_tokens_, token) > 0) return is_ended_ = matcher_.is_whole(cursor_);
    if (token < 0 || std::cmp_greater_equal(token, index_->size())) return false;
    if (index_->bytes(token).empty() || !allows(token)) return false;
    for (const char byte : index_->bytes(token)) {
      matcher_.step(cursor_, byte, index_->is_special(token));
      matcher_.json().commit(cursor_.json);
    }
    is_exhausted_ = matcher_.is_whole(cursor_) && !may_go_on();
    return true;
  }

  bool may_go_on() {
    for (int byte = 0; byte <= UINT8_MAX; ++byte) {
      if (Cursor next = cursor_; matcher_.step(next, static_cast<char>(byte), false)) return true;
    }
    return false;
  }

  std::shared_ptr<const TokenIndex> index_;
  ReplyMatcher matcher_;
  Cursor cursor_;
  PlainTokens plain_;
  TokenMask mask_;
  std::vector<TokenId> end_tokens_;
  /// The only tokens that could close the reasoning and go on.
  std::vector<TokenId> past_reasoning_;
  std::int64_t last_step_ = 0;
  bool is_exhausted_ = false;
  bool is_ended_ = false;
};

}  // namespace

std::unique_ptr<TokenConstraint> make_constraint(std::shared_ptr<const TokenIndex> index,
                                                 const CompiledForm& form,
                                                 const ConstraintOptions& options) {
  return std::make_unique<ReplyConstraint>(std::move(index), form, options);
}

}  // namespace wick::grammar
