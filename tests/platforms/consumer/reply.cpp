#include <wick/wick.h>

#include <iostream>

int print_reply(const char* model, const char* prompt, int tokens) {
  try {
    wick::Generator missing("./no such model");
    return 1;
  } catch (const wick::Error&) {
    // So wick's exceptions reach its users as what they are.
    wick::Generator generator(model, {.device = wick::Device::cpu()});
    std::cout << generator.generate(prompt, {.max_tokens = tokens, .temperature = 0}).text;
    return 0;
  }
}
