// Trains a small GPT on the bytes of a text, and goes on from the checkpoint if that exists:
//   gpt_example DEVICE TEXT CHECKPOINT [LAST_STEP] [DROPOUT]
// Under mpirun or torchrun, each rank takes its part of every batch.
#include <wick/wick.h>

#include <fstream>
#include <iomanip>
#include <iostream>

using namespace wick;

constexpr std::int64_t kVocabulary = 256;
constexpr std::int64_t kContext = 64;
constexpr std::int64_t kWidth = 64;
constexpr std::int64_t kHeads = 4;
constexpr int kLayers = 2;

constexpr std::int64_t kBatch = 16;
constexpr std::int64_t kSteps = 1000;
constexpr std::int64_t kWarmup = 20;
constexpr std::int64_t kSaveEvery = 100;

struct Block : nn::Module {
  explicit Block(double p) : drop(add("drop", nn::Dropout(p))) {}

  Tensor forward(const Tensor& x) const {
    const Tensor projected = qkv.forward(norm1.forward(x));
    const Tensors heads = unbind(projected.view({x.size(0), x.size(1), 3, kHeads, -1}), 2);
    const Tensor attended = attention(heads[0], heads[1], heads[2], {.causal = true});
    const Tensor h = x + drop.forward(out.forward(attended.flatten(2)));
    return h + drop.forward(down.forward(gelu(up.forward(norm2.forward(h)))));
  }

  nn::LayerNorm norm1 = add("norm1", nn::LayerNorm(kWidth));
  nn::Linear qkv = add("qkv", nn::Linear(kWidth, 3 * kWidth));
  nn::Linear out = add("out", nn::Linear(kWidth, kWidth));
  nn::LayerNorm norm2 = add("norm2", nn::LayerNorm(kWidth));
  nn::Linear up = add("up", nn::Linear(kWidth, 4 * kWidth));
  nn::Linear down = add("down", nn::Linear(4 * kWidth, kWidth));
  nn::Dropout drop;
};

struct Gpt : nn::Module {
  explicit Gpt(double p) {
    for (int i = 0; i < kLayers; ++i)
      blocks.push_back(add("blocks." + std::to_string(i), Block(p)));
    const NoGrad unrecorded;
    tokens.weight.mul_(0.02);
  }

  /// From [batch, length] bytes to the logits of those that follow them.
  Tensor forward(const Tensor& ids) const {
    Tensor x = tokens.forward(ids) + positions.narrow(0, 0, ids.size(1));
    for (const Block& block : blocks) x = block.forward(x);
    return head.forward(norm.forward(x));
  }

  nn::Embedding tokens = add("tokens", nn::Embedding(kVocabulary, kWidth));
  Tensor positions = parameter("positions", randn({kContext, kWidth}) * 0.02);
  std::vector<Block> blocks;
  nn::LayerNorm norm = add("norm", nn::LayerNorm(kWidth));
  nn::Linear head = add("head", nn::Linear(tokens.weight));
};

/// Only matrices decay.
optim::AdamW make_optimizer(const nn::Module& model) {
  Tensors matrices;
  Tensors vectors;
  for (const Tensor& x : model.parameters()) (x.dim() > 1 ? matrices : vectors).push_back(x);
  optim::AdamW optimizer(matrices, {.lr = 3e-3, .weight_decay = 0.1});
  optimizer.add_param_group(vectors, {.lr = 3e-3, .weight_decay = 0});
  return optimizer;
}

Tensor read_bytes(const std::string& path, Device device) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error(path + ": cannot be opened");
  const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  if (std::ssize(bytes) <= kContext) throw std::runtime_error(path + ": no text of over 64 bytes");
  return Tensor::from(bytes, {std::ssize(bytes)}, device);
}

/// [batch, context + 1] bytes, from places that stride through the text.
Tensor windows_at(const Tensor& text, std::int64_t step) {
  constexpr std::int64_t kPrime = 1'000'003;
  const Tensor rows = arange(step * kBatch, (step + 1) * kBatch, 1, DType::i64, text.device());
  const Tensor starts = remainder(rows * kPrime, text.numel() - kContext);
  const Tensor places = starts.unsqueeze(1) + arange(kContext + 1, DType::i64, text.device());
  return index_select(text, 0, places.flatten()).view(places.shape()).to(DType::i64);
}

std::string sample(const Gpt& model, const Tensor& prompt, int count) {
  const NoGrad unrecorded;
  model.eval();
  Tensor ids = prompt.to(DType::i64).unsqueeze(0);
  for (int i = 0; i < count; ++i) {
    const Tensor logits = model.forward(ids.slice(1, -kContext, ids.size(1))).select(1, -1);
    ids = cat({ids, multinomial(softmax(logits / 0.7, -1), 1)}, 1);
  }
  const std::vector<std::uint8_t> bytes = ids.to_vector<std::uint8_t>();
  return {bytes.begin(), bytes.end()};
}

int main(int argc, char** argv) try {
  if (argc < 4) {
    throw std::runtime_error("usage: gpt_example DEVICE TEXT CHECKPOINT [LAST_STEP] [DROPOUT]");
  }
  const ProcessGroup group(argv[1]);
  if (kBatch % group.size() != 0) throw std::runtime_error("the ranks must divide the batch of 16");
  const bool leads = group.rank() == 0;
  const Device device = group.device();
  const Tensor text = read_bytes(argv[2], device);
  const std::filesystem::path path = argv[3];
  const std::int64_t last_step = argc > 4 ? std::stoll(argv[4]) : kSteps;

  manual_seed(0);
  const Gpt model(argc > 5 ? std::stod(argv[5]) : 0.1);
  model.to(device);
  for (const Tensor& parameter : model.parameters()) group.broadcast(parameter);
  optim::AdamW optimizer = make_optimizer(model);
  const auto schedule = optim::warmup_schedule(kWarmup, optim::cosine_schedule(kSteps - kWarmup));

  std::int64_t step = exists(path) ? load_checkpoint(path, model, optimizer).step : 0;
  if (any(ne(group.all_gather(full({}, step, DType::i64, device)), step)).item<bool>()) {
    throw std::runtime_error("the ranks have different checkpoints; copy rank 0's to all");
  }
  while (step < last_step) {
    const Tensor windows = chunk(windows_at(text, step), group.size())[group.rank()];
    const Tensor logits = model.forward(windows.narrow(1, 0, kContext));
    const Tensor loss =
        cross_entropy(logits.flatten(0, 1), windows.narrow(1, 1, kContext).flatten());
    optimizer.zero_grad();
    loss.backward();
    group.average_gradients(model.parameters());
    optim::clip_grad_norm_(model.parameters(), 1);
    optimizer.step(schedule(step++));
    const double mean_loss = mean(group.all_gather(loss)).item();
    if (!leads) continue;
    std::cout << "step " << step << ": loss " << std::setprecision(9) << mean_loss << '\n';
    if (step % kSaveEvery == 0) save_checkpoint(path, model, optimizer, {.step = step});
  }
  if (!leads) return 0;
  save_checkpoint(path, model, optimizer, {.step = step});
  std::cout << sample(model, text.narrow(0, 0, 8), 200) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
