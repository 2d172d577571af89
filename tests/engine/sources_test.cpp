// What a request brings besides its tokens: a source, or an adapter.
#include "support/devices.h"
#include "support/files.h"
#include "toy_model.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;
using Reuse = EngineOptions::Reuse;

Request with_source(Media source, std::int64_t prompt = 1, std::int64_t max_tokens = 6) {
  Request request = sampled(random_tokens(prompt, 1), max_tokens);
  request.source = std::move(source);
  return request;
}

class SourcesTest : public DeviceTest {
 protected:
  Toy text_{{.source = ToyConfig::kText}};
  Toy audio_{{.source = ToyConfig::kAudio}};
};

TEST_P(SourcesTest, EachRequestAttendsToItsOwn) {
  std::vector<Request> texts;
  std::vector<Request> sounds;
  for (const int length : {1, 200, 7, 64, 65, 130, 20}) {
    texts.push_back(with_source(text_source(random_tokens(length, length)), 1 + length / 3));
    sounds.push_back(with_source(audio_source(length), 3, 2 + length % 9));
  }
  for (const EngineOptions& options : ways_of_stepping(3)) {
    text_.check(*text_.engine(options, device()), texts);
    audio_.check(*audio_.engine(options, device()), sounds);
  }
}

TEST_P(SourcesTest, ShortOnesShareAPassOfTheEncoderUpToALimit) {
  std::vector<Request> requests;
  requests.reserve(8);
  for (int i = 0; i < 8; ++i) requests.push_back(with_source(text_source(random_tokens(40, i))));
  text_.check(*text_.engine({.slots = 8}, device()), requests);
  EXPECT_THAT(text_.encoder_passes(), ElementsAre(8));
  text_.check(*text_.engine({.slots = 8, .chunk = 16}, device()), requests);
  EXPECT_THAT(text_.encoder_passes(), ElementsAre(5, 3));
}

TEST_P(SourcesTest, EqualOnesAreEncodedOnce) {
  for (const Reuse reuse : {Reuse::none, Reuse::last_request, Reuse::all}) {
    const auto engine = audio_.engine({.slots = 2, .reuse = reuse}, device());
    audio_.check(*engine, {with_source(audio_source(1)), with_source(audio_source(1), 3)});
    audio_.check_one(*engine, with_source(audio_source(1), 2));
    EXPECT_THAT(audio_.encoder_passes(), ElementsAre(1));
  }
}

TEST_P(SourcesTest, OneThatItsCallerHoldsOutlastsThoseThatWereDropped) {
  for (const Reuse reuse : {Reuse::none, Reuse::all}) {
    const auto engine = audio_.engine({.slots = 2, .reuse = reuse}, device());
    const Request held = with_source(audio_source(1));
    audio_.check_one(*engine, held);
    for (const int pitch : {2, 3, 4}) audio_.check_one(*engine, with_source(audio_source(pitch)));
    audio_.check_one(*engine, held);
    EXPECT_EQ(audio_.encoder_passes().size(), 4U);
  }
}

TEST_P(SourcesTest, ATensorThatIsChangedIsAnotherSource) {
  const auto engine = audio_.engine({}, device());
  const Request request = with_source(audio_source(1), 70);
  audio_.check_one(*engine, request);
  request.source->data.narrow(0, -1, 1).fill_(9);
  EXPECT_EQ(audio_.check_one(*engine, request).cached_tokens, 0);
}

TEST_P(SourcesTest, TenantsShareNone) {
  const auto engine = audio_.engine({.slots = 4, .reuse = Reuse::all}, device());
  Request request = with_source(audio_source(1));
  for (const auto& scope : std::vector<std::optional<std::string>>{"a", "", {}, {}, "a"}) {
    request.cache_scope = scope;
    audio_.check_one(*engine, request);
  }
  EXPECT_EQ(audio_.encoder_passes().size(), 4U);
}

TEST_P(SourcesTest, NoneMeetsAnothersCachedPrefix) {
  std::vector<TokenId> tokens = random_tokens(90, 1);
  const Request first = with_source(text_source(tokens), 150);
  tokens.back() = tokens.front();
  const Request second = with_source(text_source(tokens), 150);
  for (const EngineOptions& options : ways_of_stepping(4)) {
    const auto engine = text_.engine(options, device());
    for (const Output& output : text_.check(*engine, {first, second})) {
      EXPECT_EQ(output.cached_tokens, 0);
    }
    EXPECT_EQ(text_.check_one(*engine, with_source(text_source(tokens), 150)).cached_tokens, 149);
    tokens.push_back(1);
    EXPECT_EQ(text_.check_one(*engine, with_source(text_source(tokens), 150)).cached_tokens, 0);
    tokens.pop_back();
  }
}

TEST_P(SourcesTest, APreemptedRequestGetsItsSourceBack) {
  std::vector<Request> requests;
  requests.reserve(5);
  for (int i = 0; i < 5; ++i) {
    requests.push_back(with_source(text_source(random_tokens(30 + 40 * i, i)), 50, 100));
  }
  for (EngineOptions options : ways_of_stepping(3)) {
    options.context = 192;
    options.kv_memory = 12 * kPageBytes;
    const auto engine = text_.engine(options, device());
    text_.check(*engine, requests);
    EXPECT_GT(engine->load().preemptions, 0);
  }
}

TEST_P(SourcesTest, CancelledRequestsLeaveTheirRoom) {
  const auto engine = audio_.engine(kPipelined, device());
  for (const int pitch : {1, 2, 3}) {
    const RequestId running = engine->submit(with_source(audio_source(pitch)));
    const RequestId waiting = engine->submit(with_source(audio_source(-pitch)));
    engine->step();
    engine->cancel(waiting);
    engine->cancel(running);
  }
  while (!engine->idle()) engine->step();
  audio_.check_one(*engine, with_source(audio_source(4)));
}

ON_EVERY_DEVICE(SourcesTest);

TEST(Sources, FaultyOnesAreRefusedByName) {
  Toy text({.source = ToyConfig::kText, .adapters = 1});
  const auto engine = text.engine({});
  EXPECT_ERROR(engine->submit(sampled({1}, 1)), "needs a source");
  EXPECT_ERROR(engine->submit(with_source(audio_source(1))), "source must be a text");
  EXPECT_ERROR(engine->submit(with_source({})), "the source");
  EXPECT_ERROR(engine->submit(with_source(text_source({}))), "the source is empty");
  EXPECT_ERROR(engine->submit(with_source(text_source({-1}))), "token id -1 is out of range");
  EXPECT_ERROR(engine->submit(with_source(text_source(random_tokens(201, 1)))),
               "has 201 tokens, but this model takes at most 200");
  Request adapted = with_source(text_source({1}));
  adapted.adapter = 0;
  EXPECT_ERROR(engine->submit(adapted), "takes no adapter");

  Toy audio({.source = ToyConfig::kAudio});
  EXPECT_ERROR(audio.engine({})->submit(with_source({Media::Kind::audio, zeros({5})})), "[280]");
  Toy plain({});
  EXPECT_ERROR(plain.engine({})->submit(with_source(text_source({1}))), "takes no source");
}

TEST(Sources, ThePlanHasRoomForOneInEachSlot) {
  Toy audio({.source = ToyConfig::kAudio});
  const auto engine = audio.engine({.context = 64, .slots = 5});
  EXPECT_THAT(engine->plan().pages, ElementsAre(5, 10));
  // The encoder's result and its keys and values, at the least.
  EXPECT_GE(engine->footprint().source_bytes, 70 * 3 * 16 * 4);
}

class AdaptersTest : public DeviceTest {};

TEST_P(AdaptersTest, MixInABatchAndNoneMeetsAnothersCachedPrefix) {
  std::vector<Request> requests;
  for (const std::optional<int> adapter : std::vector<std::optional<int>>{0, {}, 1}) {
    requests.push_back(sampled(random_tokens(140, 1), adapter ? 5 + 3 * *adapter : 20));
    requests.back().adapter = adapter;
    requests.back().message_ends = {130};
  }
  for (const bool is_recurrent : {false, true}) {
    Toy toy({.is_recurrent = is_recurrent, .adapters = 3});
    for (const EngineOptions& options : ways_of_stepping(4)) {
      const auto engine = toy.engine(options, device());
      for (const Output& output : toy.check(*engine, requests)) EXPECT_EQ(output.cached_tokens, 0);
      for (const Output& output : toy.check(*engine, requests))
        EXPECT_GE(output.cached_tokens, 130);
      Request other = requests[0];
      other.adapter = 2;
      EXPECT_EQ(toy.check_one(*engine, other).cached_tokens, 0);
      other.adapter = 3;
      EXPECT_ERROR(engine->submit(other), "there is no adapter 3, as the model has 3");
    }
  }
}

ON_EVERY_DEVICE(AdaptersTest);

TEST(Adapters, AStepWithoutAnyCarriesNoneAndPaddingHasNone) {
  const CacheShape shape;
  const StateCache cache(shape, {}, 0, Device::cpu());
  const auto adapters_of = [&](std::optional<int> adapter) {
    Scheduler scheduler(shape, 16, {}, {});
    scheduler.submit({.prompt = {1}, .max_tokens = 2, .adapter = adapter});
    scheduler.plan();
    const Step step = scheduler.plan();
    const StepShape needed = StepShape::of(step);
    EXPECT_FALSE(StepShape::decode(2, !adapter).holds(needed));
    const StepLayout layout(StepLayout::Limits::of(shape, 2, 64),
                            StepShape::decode(2, needed.adapted));
    std::vector<std::int32_t> words(layout.size());
    layout.pack(step, words);
    return layout.view(Tensor::from(words, {layout.size()}), cache).batch.adapters;
  };
  EXPECT_FALSE(adapters_of({}).defined());
  EXPECT_THAT(adapters_of(4).to_vector<std::int32_t>(), ElementsAre(4, -1));
}

}  // namespace
}  // namespace wick::test
