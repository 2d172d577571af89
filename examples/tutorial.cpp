// The program of docs/tutorial.md: tutorial_example [DEVICE]
#include <wick/wick.h>

#include <iostream>

using namespace wick;

struct Net : nn::Module {
  nn::Linear hidden = add("hidden", nn::Linear(2, 32));
  nn::Linear out = add("out", nn::Linear(32, 2));

  Tensor forward(const Tensor& x) const { return out.forward(relu(hidden.forward(x))); }
};

void train(Device device) {
  manual_seed(0);
  const Net model;
  model.to(device);
  optim::AdamW optimizer(model.parameters(), {.lr = 0.03});
  const optim::Schedule schedule = optim::cosine_schedule(300);

  for (int step = 0; step < 300; ++step) {
    const Tensor points = randn({128, 2}, DType::f32, device);
    const Tensor inside = lt(sum(points * points, 1), 1).to(DType::i64);
    const Tensor loss = cross_entropy(model.forward(points), inside);
    optimizer.zero_grad();
    loss.backward();
    optimizer.step(schedule(step));
  }
  save_checkpoint("circle.safetensors", model, optimizer, {.step = 300});
}

void run() {
  const Net model;
  load_checkpoint("circle.safetensors", model);
  model.eval();

  const NoGrad unrecorded;
  const Tensor points = Tensor::from<float>({0.0, 0.5, 1.0, 1.0, -0.6, -0.6}, {3, 2});
  for (const std::int64_t inside : argmax(model.forward(points), 1).to_vector<std::int64_t>()) {
    std::cout << (inside ? "inside" : "outside") << '\n';
  }
}

int main(int argc, char** argv) try {
  train(Device::open(argc > 1 ? argv[1] : "auto"));
  run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
