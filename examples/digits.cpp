// Trains a convolutional net on MNIST's digits: digits_example [DEVICE] < DIGITS.csv
// A row has 784 pixels and then the label. Every fifth row is held out.
#include <wick/wick.h>

#include <iostream>

using namespace wick;

constexpr std::int64_t kSide = 28;
constexpr std::int64_t kBatch = 50;
constexpr int kEpochs = 4;

struct Classifier : nn::Module {
  nn::Conv2d conv1 = add("conv1", nn::Conv2d(1, 16, 5));
  nn::BatchNorm norm1 = add("norm1", nn::BatchNorm(16));
  nn::Conv2d conv2 = add("conv2", nn::Conv2d(16, 32, 5));
  nn::BatchNorm norm2 = add("norm2", nn::BatchNorm(32));
  nn::Dropout drop = add("drop", nn::Dropout(0.25));
  nn::Linear head = add("head", nn::Linear(32 * 4 * 4, 10));

  Tensor forward(Tensor x) const {
    x = relu(norm1.forward(max_pool2d(conv1.forward(x), 2)));
    x = relu(norm2.forward(max_pool2d(conv2.forward(x), 2)));
    return head.forward(drop.forward(x.flatten(1)));
  }
};

struct Digits {
  Tensor images, labels;

  std::int64_t size() const { return labels.size(0); }
  Digits at(const Tensor& rows) const {
    return {index_select(images, 0, rows), index_select(labels, 0, rows)};
  }
};

Digits read_digits(std::istream& csv, Device device) {
  constexpr std::int64_t kPixels = kSide * kSide;
  std::vector<float> values;
  for (float value = 0; csv >> value; csv.ignore()) values.push_back(value);
  const std::int64_t rows = std::ssize(values) / (kPixels + 1);
  if (!csv.eof() || rows < 5 || std::ssize(values) % (kPixels + 1) != 0) {
    throw std::runtime_error("expected five or more rows of 785 numbers on standard input");
  }
  const Tensor table = Tensor::from(values, {rows, kPixels + 1}, device);
  return {table.narrow(1, 0, kPixels).reshape({rows, 1, kSide, kSide}) / 255,
          table.select(1, kPixels).to(DType::i64)};
}

std::int64_t count_right(const Classifier& model, const Digits& digits) {
  const NoGrad unrecorded;
  model.eval();
  return sum(eq(argmax(model.forward(digits.images), 1), digits.labels)).item<std::int64_t>();
}

int main(int argc, char** argv) try {
  std::ios::sync_with_stdio(false);
  const Device device = Device::open(argc > 1 ? argv[1] : "auto");
  const Digits all = read_digits(std::cin, device);
  const Tensor is_held_out = eq(remainder(arange(all.size(), DType::i64, device), 5), 4);
  const Digits training = all.at(nonzero(~is_held_out).flatten());
  const Digits held_out = all.at(nonzero(is_held_out).flatten());

  manual_seed(0);
  const Classifier model;
  model.to(device);
  optim::AdamW optimizer(model.parameters(), {.lr = 5e-3});
  const auto schedule = optim::cosine_schedule(kEpochs * (training.size() / kBatch + 1));

  for (int epoch = 1, step = 0; epoch <= kEpochs; ++epoch) {
    model.train();
    for (const Tensor& rows : split(randperm(training.size(), device), kBatch)) {
      const Digits batch = training.at(rows);
      optimizer.zero_grad();
      cross_entropy(model.forward(batch.images), batch.labels).backward();
      optimizer.step(schedule(step++));
    }
    std::cout << "epoch " << epoch << ": " << count_right(model, held_out) << " of "
              << held_out.size() << " held-out digits are right\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
