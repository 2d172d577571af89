#pragma once

#include <list>

#include "io/model_source.h"
#include "io/test_server.h"
#include "support/files.h"

namespace wick::test {

/// A hub with one repository, and the storage server that it redirects to for weights.
/// Tests start with an empty cache and with none of the user's settings.
class MockHubTest : public ::testing::Test {
 protected:
  static constexpr const char* kRepo = "acme/tiny";
  static constexpr const char* kConfig = "config.json";
  static constexpr const char* kWeights = "model.safetensors";

  MockHubTest();
  ~MockHubTest() override;

  void set(const std::string& name, const std::optional<std::string>& value);
  /// Opens the model anew, as the next run would, and reads one file.
  std::string fetch(std::string_view file, const HubOptions& options = {}) const;
  std::string etag(const std::string& file) const;
  std::filesystem::path cache() const { return home_.path() / "hub"; }
  std::filesystem::path folder() const { return cache() / "models--acme--tiny"; }
  std::filesystem::path entry(std::string_view file) const {
    return folder() / "snapshots" / commit_ / file;
  }
  std::filesystem::path partial(const std::string& file) const {
    return folder() / "blobs" / (etag(file) + ".wick.incomplete");
  }

  std::string commit_ = std::string(40, 'a');
  /// By their names as they appear in URLs.
  std::map<std::string, std::string> files_;
  bool lists_files_ = true;
  /// Each may alter the reply that its server is about to give.
  std::function<void(const Request&, Reply&)> on_hub_;
  std::function<void(const Request&, Reply&)> on_storage_;
  std::vector<std::string> warnings_;
  TempDir home_;
  TestServer hub_;
  TestServer storage_;

 private:
  Reply answer_as_hub(const Request& request) const;
  Reply send_file(const Request& request, const std::string& file) const;

  std::list<ScopedEnv> environment_;
};

}  // namespace wick::test
