// image_example MODEL PROMPT FILE.png
#include <wick/wick.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: image_example MODEL PROMPT FILE.png");
  wick::ImageGenerator model(argv[1]);
  wick::save_png(argv[3], model.generate(argv[2], {.steps = 20, .seed = 1}));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
