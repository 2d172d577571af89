#include "server/responses/store.h"

#include <gtest/gtest.h>

namespace wick::server::responses {
namespace {

TEST(StoredResponses, ThoseUsedLongestAgoMakeRoom) {
  Store store;
  const auto add_large = [&](const char* id) {
    StoredResponse response{.id = id};
    response.history.reserve(kMaxStoreBytes / 3);
    store.add("me", std::move(response));
  };
  add_large("used");
  add_large("unused");
  EXPECT_TRUE(store.find("me", "used"));
  add_large("erased");
  EXPECT_FALSE(store.find("me", "unused"));

  EXPECT_TRUE(store.erase("me", "erased"));
  add_large("new");
  EXPECT_TRUE(store.find("me", "used"));
  EXPECT_TRUE(store.find("me", "new"));
}

TEST(StoredResponses, SmallOnesAreBoundedToo) {
  Store store;
  for (std::size_t i = 0; i <= kMaxStoreBytes / kLeastStoredBytes; ++i) {
    store.add("me", {.id = std::to_string(i)});
  }
  EXPECT_FALSE(store.find("me", "0"));
  EXPECT_TRUE(store.find("me", "1"));
}

}  // namespace
}  // namespace wick::server::responses
