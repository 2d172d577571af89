#include "server/responses/store.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace wick::server::responses {

void Store::add(std::string owner, StoredResponse response) {
  std::size_t bytes = 2 * owner.size() + response.json.capacity() + response.history.capacity();
  for (const std::string& item : response.output) bytes += item.capacity();
  bytes = std::max(bytes, kLeastStoredBytes);
  Key key(response.id, std::move(owner));
  Entry entry{key, std::make_shared<const StoredResponse>(std::move(response)), bytes};

  const std::lock_guard lock(mutex_);
  places_.emplace(std::move(key), entries_.insert(entries_.end(), std::move(entry)));
  bytes_ += bytes;
  while (bytes_ > kMaxStoreBytes) drop(entries_.begin());
}

std::shared_ptr<const StoredResponse> Store::find(const std::string& owner, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto place = places_.find({id, owner});
  if (place == places_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, place->second);
  return place->second->response;
}

bool Store::erase(const std::string& owner, const std::string& id) {
  const std::lock_guard lock(mutex_);
  const auto place = places_.find({id, owner});
  if (place == places_.end()) return false;
  drop(place->second);
  return true;
}

void Store::drop(std::list<Entry>::iterator entry) {
  bytes_ -= entry->bytes;
  places_.erase(entry->key);
  entries_.erase(entry);
}

std::string item_id(std::string_view prefix, std::string_view response_id, std::size_t index) {
  return fmt::format("{}_{}_{}", prefix, response_id, index);
}

std::pair<std::string, std::size_t> place_of_item(std::string_view id) {
  const std::size_t start = id.find('_') + 1, end = id.rfind('_');
  std::size_t index = SIZE_MAX;
  std::from_chars(id.data() + (end + 1), id.data() + id.size(), index);
  return {std::string(id.substr(start, end - start)), index};
}

}  // namespace wick::server::responses
