#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/fail.h"

// Numbers as ranks send them to each other.
namespace wick {

template <typename Word>
void append_words(std::string& message, std::span<const Word> words) {
  const std::uint64_t count = words.size();
  message.append(reinterpret_cast<const char*>(&count), sizeof count);
  if (count > 0) message.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
}

/// Takes what one `append_words` wrote off the front.
template <typename Word>
std::vector<Word> take_words(std::string_view& message) {
  std::uint64_t count = 0;
  const std::size_t head = message.copy(reinterpret_cast<char*>(&count), sizeof count);
  message.remove_prefix(head);
  if (head < sizeof count || count > message.size() / sizeof(Word)) {
    fail("a message from another rank is cut short");
  }
  std::vector<Word> words(count);
  message.remove_prefix(message.copy(reinterpret_cast<char*>(words.data()), count * sizeof(Word)));
  return words;
}

}  // namespace wick
