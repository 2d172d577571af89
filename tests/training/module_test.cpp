#include "support/devices.h"
#include "support/files.h"
#include "training/net.h"
#include "wick/autograd.h"
#include "wick/optim.h"

namespace wick::test {
namespace {

using testing::ElementsAre;
using testing::Key;

TEST(Module, ListsATiedWeightOnceAndSavesItUnderBothNames) {
  const Net net;
  EXPECT_THAT(net.named_parameters(),
              ElementsAre(Key("scale"), Key("tokens.weight"), Key("lstm.weight_ih_l0"),
                          Key("lstm.weight_hh_l0")));
  EXPECT_THAT(net.named_buffers(), ElementsAre(Key("calls")));
  const TensorMap state = net.state_dict();
  EXPECT_EQ(state.size(), 6U);
  EXPECT_EQ(state.at("head.weight").data(), state.at("tokens.weight").data());
  EXPECT_FALSE(state.at("scale").requires_grad());
}

TEST(Module, CopiesShareEverythingAndOutliveTheOriginal) {
  std::optional<Net> original(std::in_place);
  const Net copy = *original;
  original->eval();
  original->to(DType::f64);
  original.reset();
  EXPECT_FALSE(copy.drop.is_training());
  EXPECT_EQ(copy.forward(arange(3)).dtype(), DType::f64);
  EXPECT_EQ(copy.calls.dtype(), DType::i64);
}

// Its parent would keep the old one.
static_assert(!std::is_assignable_v<nn::LSTM&, nn::LSTM>);

TEST(Module, WhatIsAssignedToAMemberIsRegisteredInItsPlace) {
  nn::Module outer;
  std::vector<Net> nets;
  for (const char* name : {"a", "b", "c"}) nets.push_back(outer.add(name, Net()));
  Net& net = nets[0];
  net.scale = full({2}, 5) * net.scale;
  net.calls = net.calls + 7;
  Tensor local = net.scale;
  local = local * 2;
  const TensorMap state = outer.state_dict();
  EXPECT_THAT(state.at("a.scale").to_vector<float>(), ElementsAre(5, 5));
  EXPECT_EQ(state.at("a.calls").item<std::int64_t>(), 7);
  sum(local).backward();
  optim::SGD(outer.parameters(), {.lr = 1}).step();
  EXPECT_THAT(net.scale.to_vector<float>(), ElementsAre(3, 3));
  net.scale = {};
  EXPECT_FALSE(outer.state_dict().contains("a.scale"));
}

TEST(Module, AVariableMayHoldOneMemberAfterAnother) {
  nn::Module model;
  Tensor latest;
  latest = model.parameter("a", full({1}, 1));
  latest = model.parameter("b", full({1}, 2));
  latest = full({1}, 3);
  EXPECT_EQ(model.state_dict().at("a").item(), 1);
  EXPECT_EQ(model.state_dict().at("b").item(), 3);
}

TEST(Module, AMemberMayBeRegisteredInAConstructorsBody) {
  struct Late : nn::Module {
    Late() { gain = parameter("gain", ones({1})); }
    Tensor gain;
  };
  Late late;
  late.gain = zeros({1});
  late.load_state_dict({{"gain", full({1}, 3)}});
  EXPECT_EQ(late.gain.item(), 3);
}

TEST(Module, GradientsAreConvertedWithTheirParameters) {
  const Net net;
  sum(net.scale * 3).backward();
  net.to(DType::f64);
  EXPECT_EQ(net.scale.grad().dtype(), DType::f64);
  EXPECT_EQ(net.scale.grad().item(), 3);
}

TEST(Module, RefusesAmbiguousNamesAndCycles) {
  Net net;
  EXPECT_ERROR(net.parameter("lstm", ones({1})), "two members are named \"lstm\"");
  EXPECT_ERROR(net.buffer("", ones({1})), "must have a name");
  EXPECT_ERROR(net.head.add("all", net), "would contain itself");
  net.buffer("head.weight", ones({1}));
  EXPECT_ERROR(net.state_dict(), "two tensors are named \"head.weight\"");
}

TEST(Module, AFailedLoadChangesNothing) {
  const Net net;
  const auto before = values_of(net.state_dict());
  const auto load_with = [&](const std::string& name, const Tensor& value) {
    TensorMap state = Net().state_dict();
    state[name] = value;
    net.load_state_dict(state);
  };
  EXPECT_ERROR(load_with("calls", ones({2}, DType::i64)), "is i64 [2], but the model's is i64 []");
  EXPECT_ERROR(load_with("calls", ones({})), "is f32 [], but the model's is i64 []");
  EXPECT_ERROR(load_with("calls", {}), "has no value");
  EXPECT_ERROR(load_with("extra", ones({})), "the model has no \"extra\"");
  EXPECT_ERROR(net.load_state_dict({{"scale", zeros({1})}}), "and 2 more");
  EXPECT_EQ(values_of(net.state_dict()), before);
}

TEST(Module, LoadsPartOfAStateOnlyIfAsked) {
  const Net net;
  net.load_state_dict({{"scale", full({1}, 3, DType::bf16)}, {"extra", ones({})}}, false);
  EXPECT_EQ(net.scale.item(), 3);
}

TEST(Module, LayersRefuseBadSizes) {
  EXPECT_ERROR(nn::Linear(-1, 2), "Linear: in_features must be 0 or more, but is -1");
  EXPECT_ERROR(nn::Dropout(1.5), "Dropout: p must be from 0 to 1");
  EXPECT_ERROR(nn::GRU(2, 3).forward(ones({4, 1, 3})), "GRU: x must be");
  EXPECT_ERROR(nn::GRU(2, 3).forward(ones({0, 1, 2})), "GRU: x must have steps");
  EXPECT_ERROR(nn::LSTM(2, 3).forward(ones({4, 2}), ones({1, 1, 3})), "LSTM: the state must be");
}

using ModuleOnDevice = DeviceTest;

TEST_P(ModuleOnDevice, KeepsItsTiesAndLearnsAfterAMove) {
  const Net net;
  net.to(device());
  net.to(DType::bf16);
  EXPECT_EQ(net.head.weight.data(), net.tokens.weight.data());
  net.eval();
  sum(net.forward(arange(5, DType::i64, device()))).backward();
  for (const Tensor& parameter : net.parameters()) {
    EXPECT_EQ(parameter.grad().device(), device());
    EXPECT_TRUE(any(parameter.grad()).item<bool>());
  }
  net.zero_grad();
  EXPECT_FALSE(net.scale.grad().defined());
}

ON_EVERY_DEVICE(ModuleOnDevice);

}  // namespace
}  // namespace wick::test
