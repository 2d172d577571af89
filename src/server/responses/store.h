#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace wick::server::responses {

inline constexpr std::size_t kMaxStoreBytes = std::size_t{256} << 20;
/// What the smallest response counts as.
inline constexpr std::size_t kLeastStoredBytes = 4096;

/// It is all JSON text, whose size is known, and it needs no other response.
struct StoredResponse {
  std::string id;
  /// As it was answered.
  std::string json;
  /// The messages of the History that it answers, without its `instructions`.
  std::string history;
  std::vector<std::string> output;
};

/// The responses that were used last. Each is there only for the credentials that it was made with.
/// Any number of threads may use one at once.
class Store {
 public:
  void add(std::string owner, StoredResponse response);
  /// Null if there is none.
  std::shared_ptr<const StoredResponse> find(const std::string& owner, const std::string& id);
  /// Whether there was one.
  bool erase(const std::string& owner, const std::string& id);

 private:
  /// The id comes first, so only one who has it can time the comparison of the owner.
  using Key = std::pair<std::string, std::string>;
  struct Entry {
    Key key;
    std::shared_ptr<const StoredResponse> response;
    std::size_t bytes;
  };

  void drop(std::list<Entry>::iterator entry);

  std::mutex mutex_;
  /// The one that was used last comes last.
  std::list<Entry> entries_;
  std::map<Key, std::list<Entry>::iterator> places_;
  std::size_t bytes_ = 0;
};

/// An item's id has its response's in it, so the store needs no index of items.
std::string item_id(std::string_view prefix, std::string_view response_id, std::size_t index);
/// The response's id and the index, which for a foreign id name nothing.
std::pair<std::string, std::size_t> place_of_item(std::string_view id);

}  // namespace wick::server::responses
