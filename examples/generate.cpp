// Streams a model's answer: generate_example [MODEL] [QUESTION]
#include <wick/wick.h>

#include <iostream>

int main(int argc, char** argv) try {
  wick::Generator model(argc > 1 ? argv[1] : "HuggingFaceTB/SmolLM2-135M-Instruct");
  const auto show = [](std::string_view text) { std::cout << text << std::flush; };
  model.chat({{"user", argc > 2 ? argv[2] : "Why is the sky blue?"}},
             {.max_tokens = 100, .on_text = show});
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
