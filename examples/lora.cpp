// Fine-tunes a Llama, or any other model that Generator runs, on a text with LoRA:
//   lora_example DEVICE MODEL TEXT ADAPTERS.safetensors [STEPS]
#include <wick/wick.h>

#include <fstream>
#include <iostream>

using namespace wick;

constexpr std::int64_t kRank = 8;
constexpr double kScale = 2;
constexpr std::int64_t kBatch = 4;
constexpr std::int64_t kMaxTokens = 128;

/// A change of low rank to one projection, which starts as none.
struct LowRank : nn::Module {
  explicit LowRank(const LanguageModel::Projection& base)
      : a(add("lora_A", nn::Linear(base.in_features, kRank, /*has_bias=*/false))),
        b(add("lora_B", nn::Linear(zeros({base.out_features, kRank})))) {}

  Tensor operator()(const Tensor& x) const {
    return b.forward(a.forward(x.to(DType::f32)) * kScale);
  }

  nn::Linear a, b;
};

struct TunedModel : nn::Module {
  explicit TunedModel(LanguageModel frozen) : base(std::move(frozen)) {
    for (const LanguageModel::Projection& projection : base.projections()) {
      if (projection.name == "lm_head") continue;
      adapters[projection.name] = add(projection.name, LowRank(projection));
    }
    to(base.device());
  }

  Tensor forward(const Tensor& ids) const { return base.forward(ids, adapters); }

  LanguageModel base;
  LanguageModel::Adapters adapters;
};

Tensor read_tokens(const std::string& path, const LanguageModel& model) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error(path + ": cannot be opened");
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const std::vector<TokenId> ids = model.tokenizer().encode(text);
  if (ids.size() < 8) throw std::runtime_error(path + ": no text of 8 or more tokens");
  return Tensor::from(ids, {std::ssize(ids)}, model.device());
}

/// [batch, length] tokens, from random places.
Tensor draw_windows(const Tensor& text, std::int64_t length) {
  const Tensor starts =
      randint(0, text.numel() - length + 1, {kBatch, 1}, DType::i64, text.device());
  const Tensor places = starts + arange(length, DType::i64, text.device());
  return index_select(text, 0, places.flatten()).view(places.shape());
}

std::string continuation(const TunedModel& model, const Tensor& prompt, int count) {
  const NoGrad unrecorded;
  Tensor ids = prompt.unsqueeze(0);
  for (int i = 0; i < count; ++i) {
    ids = cat({ids, argmax(model.forward(ids).select(1, -1), -1, true)}, 1);
  }
  return model.base.tokenizer().decode(ids.to_vector<TokenId>());
}

int main(int argc, char** argv) try {
  if (argc < 5) {
    throw std::runtime_error("usage: lora_example DEVICE MODEL TEXT ADAPTERS.safetensors [STEPS]");
  }
  manual_seed(0);
  const TunedModel model(LanguageModel(argv[2], {.device = Device::open(argv[1])}));
  const Tensor text = read_tokens(argv[3], model.base);
  const std::int64_t steps = argc > 5 ? std::stoll(argv[5]) : 100;
  const std::int64_t length = std::min(kMaxTokens, text.numel() - 1);
  optim::AdamW optimizer(model.parameters(), {.lr = 2e-3});
  const auto schedule = optim::linear_schedule(steps);

  std::cout << "before: " << continuation(model, text.narrow(0, 0, 4), 20) << '\n';
  for (std::int64_t step = 0; step < steps; ++step) {
    const Tensor windows = draw_windows(text, length + 1);
    const Tensor logits = model.forward(windows.narrow(1, 0, length));
    const Tensor loss = cross_entropy(logits.flatten(0, 1), windows.narrow(1, 1, length).flatten());
    optimizer.zero_grad();
    loss.backward();
    optim::clip_grad_norm_(model.parameters(), 1);
    optimizer.step(schedule(step));
    std::cout << "step " << step + 1 << ": loss " << loss.item() << '\n';
  }
  save_safetensors(argv[4], model.state_dict());
  std::cout << "after: " << continuation(model, text.narrow(0, 0, 4), 20) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
