// A user's own model: what the engine learns of it, and what it says of its mistakes.
#include "engine/runner.h"
#include "support/devices.h"
#include "support/files.h"
#include "toy_model.h"
#include "wick/losses.h"
#include "wick/optim.h"

namespace wick::test {
namespace {

using ::testing::ElementsAre;

constexpr std::int64_t kVocabulary = 10;
constexpr std::int64_t kWidth = 4;

/// Looks its tokens up, and then does what the test says.
class Custom final : public Model {
 public:
  using Layer = std::function<Tensor(const Tensor&, const Batch&)>;
  struct Parts {
    Traits traits{.context = 256};
    Layer layer = [](const Tensor& x, const Batch&) { return x; };
    std::function<Tensor(const Tensor&)> head = [](const Tensor& logits) { return logits; };
    std::function<Tensor(const Batch&)> encoder;
  };

  Custom(const Weights& w, Parts parts)
      : Model(parts.traits),
        parts_(std::move(parts)),
        embedding_(w / "embed", kVocabulary, kWidth),
        head_(w / "head", kWidth, kVocabulary, false) {}

  Tensor forward(const Batch& batch) const override {
    return parts_.layer(embedding_.forward(batch.ids), batch);
  }
  Tensor logits(const Tensor& hidden) const override { return parts_.head(head_.forward(hidden)); }
  Tensor encode(std::span<const Media> media, const Batch& batch) const override {
    return parts_.encoder ? parts_.encoder(batch) : Model::encode(media, batch);
  }

 private:
  Parts parts_;
  nn::Embedding embedding_;
  nn::Linear head_;
};

using Declare = std::function<Custom::Parts(const Weights&)>;

ModelBuilder custom(const Declare& declare) {
  return [=](const Weights& w) { return std::make_unique<Custom>(w, declare(w)); };
}

Engine load(const Declare& declare) { return {custom(declare), Weights::random(), {}}; }

Engine load(const Custom::Parts& parts) {
  return load([&](const Weights&) { return parts; });
}

Engine load_layer(const std::function<Tensor(const Tensor&)>& layer) {
  return load({.layer = [=](const Tensor& x, const Batch&) { return layer(x); }});
}

Engine load_declaring(const std::function<void(const Weights&)>& declare) {
  return load([&](const Weights& w) {
    declare(w);
    return Custom::Parts();
  });
}

TEST(Mistakes, UsingTheHostInAStep) {
  const auto reads = [](const Tensor& x) { return sum(x).item<float>() > 0 ? x : -x; };
  EXPECT_ERROR(load_layer(reads), "reads a tensor's values on the host within a step");
  EXPECT_ERROR(load({.head = reads}), "reads a tensor's values on the host within a step");
  EXPECT_ERROR(load_layer([](const Tensor& x) { return x + ones({1}).to(x.device()); }),
               "make it in the constructor");
  const auto only_in_decoding = [&](const Tensor& x, const Batch& batch) {
    return batch.kind == Batch::Kind::decode ? reads(x) : x;
  };
  EXPECT_ERROR(load({.layer = only_in_decoding}), "on the host within a step");
}

TEST(Mistakes, ReturningAWrongResult) {
  EXPECT_ERROR(load_layer([](const Tensor&) { return Tensor(); }), "forward returns no tensor");
  EXPECT_ERROR(load_layer([](const Tensor& x) { return x.unsqueeze(0); }),
               "forward must return floats of shape [256, width], but returns f32 [1, 256, 4]");
  EXPECT_ERROR(load_layer([](const Tensor& x) { return x.to(DType::i32); }), "but returns i32");
  EXPECT_ERROR(load_layer([](const Tensor& x) { return zeros(x.shape()); }),
               "on its weights' device");
  EXPECT_ERROR(load({.head = [](const Tensor& logits) { return logits.narrow(0, 0, 1); }}),
               "logits must return floats of shape [256, vocabulary]");
}

TEST(Mistakes, DeclaringImpossibleState) {
  EXPECT_ERROR(load_declaring([](const Weights& w) { (w / "mixer").state({0, 3}); }),
               "mixer.state: the shape must have 1 to 2^30 elements");
  EXPECT_ERROR(load_declaring([](const Weights& w) { w.state({1 << 20, 1 << 20}); }),
               "1 to 2^30 elements");
  EXPECT_ERROR(load_declaring([](const Weights& w) { w.state({32}, DType::q8_0); }),
               "must not be quantized");
  EXPECT_ERROR(load_declaring([](const Weights& w) { w.pages({.row = {-1}}); }),
               "pages: the shape");
  EXPECT_ERROR(load_declaring([](const Weights& w) { w.pages({.row = {1}, .window = -1}); }),
               "the window must be 0 or more");
  EXPECT_ERROR(load_declaring([](const Weights& w) {
                 for (int i = 0; i < 1000; ++i) w.state({1 << 30});
               }),
               "not enough memory");
  EXPECT_ERROR(load({.traits = {}}), "the model's context must be");
}

TEST(Mistakes, MisusingState) {
  const auto with_state =
      [](const std::function<void(const State&, const Tensor&, const Batch&)>& use) {
        load([&](const Weights& w) -> Custom::Parts {
          return {.layer = [&, state = w.state({kWidth})](const Tensor& x, const Batch& batch) {
            use(state, x, batch);
            return x;
          }};
        });
      };
  EXPECT_ERROR(with_state([](auto& state, auto& x, auto& batch) { state.write(batch, x); }),
               "[sequences, shape...]");
  EXPECT_ERROR(with_state([](auto& state, auto& x, auto& batch) {
                 state.scan(batch, x, [](auto& s, auto& u) { return std::pair(sum(s), u); });
               }),
               "the next state");

  const Pages foreign = Weights::random().pages({.row = {kWidth}});
  const auto writes = [&](const Tensor& x, const Batch& batch) {
    foreign.write(batch, x);
    return x;
  };
  EXPECT_ERROR(load({.layer = writes}), "state that it has not declared");
  EXPECT_ERROR(writes(zeros({1, kWidth}), Batch::of(zeros({1, 1}, DType::i32))), "has no cache");
}

TEST(Mistakes, SharingAnAttentionsCache) {
  const nn::AttentionConfig config{.heads = 1, .kv_heads = 1, .head_dim = kWidth};
  const auto in_turn = [](const nn::Attention& first, const nn::Attention& second) {
    return Custom::Parts{.layer = [=](const Tensor& x, const Batch& batch) {
      return second.forward(first.forward(x, x, x, batch), x, x, batch);
    }};
  };
  EXPECT_NO_THROW(load([&](const Weights& w) { return in_turn({w, config}, {w, config}); }));
  EXPECT_ERROR(load([&](const Weights& w) {
                 const nn::Attention only(w, config);
                 return in_turn(only, only);
               }),
               "runs one Attention twice");
  EXPECT_ERROR(load([&](const Weights& w) {
                 return in_turn({w, config}, {Weights::random({w.device()}), config});
               }),
               "state that it has not declared");
}

TEST(Footprint, CountsTheTemporariesOfEachSequence) {
  constexpr std::int64_t kElements = 1 << 20;
  const ModelBuilder build = custom([](const Weights& w) -> Custom::Parts {
    return {.layer = [state = w.state({kElements})](const Tensor& x, const Batch& batch) {
      state.write(batch, state.read(batch) + 1);
      return x;
    }};
  });
  EXPECT_GE(Footprint::of(build, Weights::random()).sequence_bytes, 2 * 4 * kElements);
}

TEST(Mistakes, AboutTheSource) {
  const auto with_pages = [](const Custom::Parts& parts) {
    load([&](const Weights& w) {
      w.pages({.row = {1}, .over = Span::source});
      return parts;
    });
  };
  const Model::Traits traits{.context = 256, .source = ToyConfig::kText};
  EXPECT_ERROR(with_pages({}), "its Traits declare none");
  EXPECT_ERROR(load({.traits = traits}), "no layer keeps it");
  EXPECT_ERROR(with_pages({.traits = traits}), "the model has no encode");
  EXPECT_ERROR(with_pages({.traits = {.context = 256, .source = Model::Source()}}),
               "the length of the model's source must be from 1");
  const auto one_row = [](const Batch& batch) {
    return zeros({1, 1}, DType::f32, batch.ids.device());
  };
  EXPECT_ERROR(with_pages({.traits = traits, .encoder = one_row}),
               "encode must return floats of shape [200, width]");
  const auto reads = [](const Batch& batch) { return zeros({amax(batch.ids).item<int>()}); };
  EXPECT_ERROR(with_pages({.traits = traits, .encoder = reads}), "on the host within a step");

  const ToyModel model({.source = ToyConfig::kText}, Weights::random());
  EXPECT_ERROR(model.forward(Batch::of(zeros({1, 1}, DType::i32))), "need Batch::source");
}

class OwnModelTest : public DeviceTest {};

TEST_P(OwnModelTest, PagesTakeRowsOfAnyShapeAndSkipPadding) {
  for (const Span over : {Span::tokens, Span::source}) {
    const Weights weights = Weights::random({device()});
    const Pages pages = weights.pages({.row = {2, 3}, .dtype = DType::f16, .over = over});
    const StateCache cache(ledger_of(weights).cache, std::vector<std::int64_t>{2}, 0, device());
    const Batch batch{.kind = Batch::Kind::prefill,
                      .cache = &cache,
                      .paging = {{.rows = Tensor::from(std::vector{127, -1, 3}, {3}, device())}}};
    const Tensor& data = pages.data(batch);
    ASSERT_EQ(data.shape(), Shape({2, kPageSize, 2, 3}));
    data.fill_(0);
    const Tensor values = arange(1, 19, 1, DType::f32, device()).view({3, 2, 3});
    pages.write(batch, values);

    const Tensor rows = data.to(DType::f32).reshape({-1, 6});
    EXPECT_THAT(rows.select(0, 127).to_vector<float>(), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_THAT(rows.select(0, 3).to_vector<float>(), ElementsAre(13, 14, 15, 16, 17, 18));
    EXPECT_EQ(sum(rows).item<float>(), 21 + 93);
    EXPECT_ERROR(pages.write(batch, values.view({3, 6})), "[tokens, row...]");
  }
}

TEST_P(OwnModelTest, TheSameForwardTrainsAndServes) {
  manual_seed(1);
  const ToyConfig config{.is_recurrent = true};
  const Weights weights = Weights::random({device(), DType::f32, true});
  const ToyModel model(config, weights);
  // What follows a 1 depends on what came before it.
  const std::vector<TokenId> text{5, 1, 2, 1, 3, 1, 4, 6};
  const Tensor ids = Tensor::from(text, {8}, device());
  const Batch batch = Batch::of(ids.slice(0, 0, -1).unsqueeze(0));
  optim::AdamW optimizer(weights.parameters(), {.lr = 0.01});
  // At this loss, every token is likelier than all others together.
  for (int step = 0;; ++step) {
    const Tensor loss =
        cross_entropy(model.logits(model.forward(batch)), ids.slice(0, 1, 8).to(DType::i64));
    if (loss.item<float>() < 0.09F) break;
    ASSERT_LT(step, 1000);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
  }

  TensorMap trained;
  for (const auto& [path, tensor] : weights.named_parameters()) trained[path] = tensor;
  Engine engine(builder(config), Weights(trained, {device(), DType::f32}), kPipelined);
  EXPECT_THAT(
      run_one(engine, {.prompt = {5}, .max_tokens = 7, .sampling = {.temperature = 0}}).tokens,
      ElementsAre(1, 2, 1, 3, 1, 4, 6));
}

ON_EVERY_DEVICE(OwnModelTest);

TEST(OwnModel, NeedsNoStateAtAll) {
  Toy toy({.window = std::nullopt});
  for (const EngineOptions& options : ways_of_stepping(2)) {
    toy.check(*toy.engine(options), {sampled(random_tokens(70, 1), 4), sampled({1}, 9)});
  }
}

TEST(OwnModel, OnTheHostSeesOnlyThePagesInUse) {
  std::vector<std::int64_t> widths;
  Engine engine = load([&](const Weights& w) -> Custom::Parts {
    return {.layer = [&, pages = w.pages({.row = {1}})](const Tensor& x, const Batch& batch) {
      if (x.device().is_cpu()) widths.push_back(pages.paging(batch).block_table.size(1));
      return x;
    }};
  });
  run(engine, {sampled(std::vector(63, 1), 3), sampled({2}, 1)});
  EXPECT_THAT(widths, ElementsAre(1, 1, 2, 1));
}

TEST(OwnModel, AStepThatThrowsLeavesNothingHalfDoneInTheCache) {
  bool fails = false;
  Toy toy({.is_recurrent = true, .source = ToyConfig::kText});
  struct Throwing final : LogitsProcessor {
    explicit Throwing(const bool& now) : fails(now) {}
    void prepare(const Step::Row& /*row*/) override {
      if (fails) throw Error("no luck");
    }
    void apply(const Tensor& /*logits*/, const Tensor& /*slots*/) const override {}

    const bool& fails;
  };
  const auto engine = toy.engine({.processor = std::make_shared<Throwing>(fails)});
  Request request = sampled(random_tokens(70, 1), 3);
  request.source = text_source(random_tokens(200, 2));
  fails = true;
  EXPECT_ERROR(run_one(*engine, request), "no luck");
  fails = false;
  EXPECT_EQ(toy.check_one(*engine, request).cached_tokens, 0);
}

TEST(Footprint, CountsWhatAModelDeclaresAndAllocates) {
  const Footprint footprint =
      Footprint::of(custom([](const Weights& w) -> Custom::Parts {
                      w.pages({.row = {3}, .over = Span::tokens});
                      w.pages({.row = {5}, .dtype = DType::f16, .window = 9});
                      w.state({7});
                      return {.layer = [wide = zeros({100}, DType::f32, w.device())](
                                           const Tensor& x, const Batch&) {
                        return (x.narrow(1, 0, 1) + wide).narrow(1, 0, kWidth);
                      }};
                    }),
                    Weights::random());
  EXPECT_EQ(footprint.vocabulary, kVocabulary);
  EXPECT_EQ(footprint.width, kWidth);
  EXPECT_EQ(footprint.weight_bytes, 2 * kVocabulary * kWidth * 4);
  EXPECT_EQ(footprint.lookup_bytes, kVocabulary * kWidth * 4);
  EXPECT_EQ(footprint.constant_bytes, 400);
  EXPECT_EQ(footprint.token_bytes, (kWidth + 100) * 4);
  EXPECT_EQ(footprint.cache.state_bytes(), 28);
  EXPECT_THAT(footprint.cache.groups(), ElementsAre(::testing::FieldsAre(0, Span::tokens, 12),
                                                    ::testing::FieldsAre(9, Span::tokens, 10)));
}

TEST(DryRun, CountsThePeakAndTakesNoMemory) {
  const DryRun run(Device::cpu());
  constexpr std::int64_t kTiB = std::int64_t{1} << 40;
  const Tensor x = zeros({kTiB / 4}, DType::f32, run.device());
  const DryRun::Cost cost = run.measure([&] {
    for (int i = 0; i < 3; ++i) cat({x, x});
  });
  EXPECT_EQ(cost.peak_bytes, 2 * kTiB);
  EXPECT_EQ(run.allocated_bytes(), kTiB);
}

struct Rows {
  bool holds(const Rows& other) const { return other.count <= count; }
  bool operator==(const Rows&) const = default;

  std::int64_t count = 0;
};

class RunnerTest : public DeviceTest {};

TEST_P(RunnerTest, PadsToABucketAndRunsOnNewContents) {
  const Tensor in = zeros({6}, DType::f32, device());
  const Tensor out = zeros({6}, DType::f32, device());
  const auto step = [&](Rows rows) {
    out.narrow(0, 0, rows.count).copy_(in.narrow(0, 0, rows.count) * 2);
  };
  const Runner<Rows> runner(device(), step, {{2}, {4}}, [&] { step({6}); });
  for (const auto& [needed, padded] : {std::pair(1, 2), {2, 2}, {3, 4}, {5, 5}}) {
    in.fill_(needed);
    out.fill_(0);
    const Rows shape = runner.padded({needed});
    EXPECT_EQ(shape.count, padded);
    runner.run(shape);
    EXPECT_EQ(sum(out).item<float>(), 2 * needed * padded);
  }
}

ON_EVERY_DEVICE(RunnerTest);

}  // namespace
}  // namespace wick::test
