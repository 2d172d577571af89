#include "wick/checkpoint.h"

#include "formats/safetensors_file.h"
#include "support/devices.h"
#include "support/files.h"
#include "training/net.h"
#include "wick/losses.h"
#include "wick/random.h"

namespace wick::test {
namespace {

struct Session {
  explicit Session(Device device = Device::cpu(), DType dtype = DType::f32) {
    net.to(device);
    net.to(dtype);
  }

  void train(int steps) {
    for (int i = 0; i < steps; ++i) {
      const Tensor ids = randperm(7, net.scale.device());
      optimizer.zero_grad();
      cross_entropy(net.forward(ids), flip(ids, 0)).backward();
      optimizer.step();
    }
  }

  auto values() const {
    return std::tuple(values_of(net.state_dict()), values_of(optimizer.state_dict()),
                      get_rng_state().draws);
  }

  Net net;
  optim::AdamW optimizer{net.parameters(), {.lr = 0.01}};
};

using Resuming = DeviceTest;

TEST_P(Resuming, EqualsAnUnbrokenRun) {
  const TempDir folder;
  const auto path = folder.path() / "run.safetensors";
  for (const DType dtype : {DType::f32, DType::bf16}) {
    Session unbroken(device(), dtype);
    unbroken.optimizer.set_options({.lr = 0.003, .beta1 = 0.5});
    unbroken.train(3);
    save_checkpoint(path, unbroken.net, unbroken.optimizer, {3, {{"note", "é"}}});
    unbroken.train(3);
    const auto expected = unbroken.values();

    Session resumed(device(), dtype);
    resumed.train(1);
    const CheckpointInfo info = load_checkpoint(path, resumed.net, resumed.optimizer);
    EXPECT_EQ(info.step, 3);
    EXPECT_THAT(info.metadata, testing::ElementsAre(testing::Pair("note", "é")));
    resumed.train(3);
    // No id repeats in a batch, so even a GPU adds in one order.
    EXPECT_EQ(resumed.values(), expected);
  }
}

ON_EVERY_DEVICE(Resuming);

TEST(Checkpoint, AFileThatDoesNotFitChangesNothing) {
  const TempDir folder;
  const auto good = folder.path() / "good.safetensors";
  const auto bad = folder.path() / "bad.safetensors";
  Session session;
  session.train(1);
  save_checkpoint(good, session.net, session.optimizer);
  session.train(1);
  const auto before = session.values();

  using File = safetensors::File;
  const std::vector<std::pair<std::string, void (*)(File&)>> damages = {
      {"not a checkpoint", [](File& f) { f.metadata.clear(); }},
      {"has format 3", [](File& f) { f.metadata["wick.checkpoint"] = "3"; }},
      {"lacks eps", [](File& f) { f.tensors.erase("optimizer.scale.eps"); }},
      {"one number as \"lr\"", [](File& f) { f.tensors["optimizer.scale.lr"] = ones({2}); }},
      {"has a bad option", [](File& f) { f.tensors["optimizer.scale.beta1"] = ones({}); }},
      {"has other options", [](File& f) { f.tensors["optimizer.scale.lr"] = ones({}); }},
      {"lacks wick.random.seed", [](File& f) { f.metadata.erase("wick.random.seed"); }},
      {"wick.step must be an integer", [](File& f) { f.metadata["wick.step"] = "1.5"; }},
      {"lacks \"calls\"", [](File& f) { f.tensors.erase("model.calls"); }},
      {"lacks exp_avg", [](File& f) { f.tensors.erase("optimizer.scale.exp_avg"); }},
      {"no such parameter", [](File& f) { f.tensors["optimizer.x.step"] = ones({}); }},
      {"does not keep", [](File& f) { f.tensors["optimizer.scale.momentum_buffer"] = ones({1}); }},
      {"one positive i64", [](File& f) { f.tensors["optimizer.scale.step"] = ones({}); }},
      {"is f32 [2]", [](File& f) { f.tensors["optimizer.head.weight.exp_avg"] = ones({2}); }}};
  for (const auto& damage : damages) {
    File file = safetensors::read(good);
    damage.second(file);
    save_safetensors(bad, file.tensors, file.metadata);
    EXPECT_ERROR(load_checkpoint(bad, session.net, session.optimizer), damage.first);
  }
  EXPECT_EQ(session.values(), before);
}

TEST(Checkpoint, OptionsFollowTheirParametersIntoAnyOrderOfGroups) {
  const TempDir folder;
  const auto path = folder.path() / "run.safetensors";
  const nn::Linear layer(2, 2);
  optim::SGD saved({layer.weight}, {.lr = 0.5, .momentum = 0.9, .nesterov = true});
  saved.add_param_group({layer.bias}, {.lr = 0.25});
  save_checkpoint(path, layer, saved);

  optim::SGD resumed({layer.bias});
  resumed.add_param_group({layer.weight}, {});
  load_checkpoint(path, layer, resumed);
  EXPECT_THAT(resumed.options(0), testing::FieldsAre(0.25, 0, 0, 0, false));
  EXPECT_THAT(resumed.options(1), testing::FieldsAre(0.5, 0.9, 0, 0, true));
}

TEST(Checkpoint, AFailedSaveKeepsTheOldFile) {
  const TempDir folder;
  const auto path = folder.path() / "run.safetensors";
  const Session session;
  save_checkpoint(path, session.net, session.optimizer, {.step = 1});
  EXPECT_ERROR(save_checkpoint(path, Net(), session.optimizer), "is not the model's");
  EXPECT_ERROR(save_checkpoint(path, session.net, session.optimizer, {2, {{"a", "\xff"}}}),
               "UTF-8");
  EXPECT_EQ(read_checkpoint_info(path).step, 1);
}

}  // namespace
}  // namespace wick::test
