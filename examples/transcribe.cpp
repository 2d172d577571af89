// Prints subtitles: transcribe_example FILE [MODEL]
#include <wick/wick.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc < 2) throw std::invalid_argument("usage: transcribe_example FILE [MODEL]");
  wick::Transcriber model(argc > 2 ? argv[2] : "openai/whisper-base");
  std::cout << to_srt(model.transcribe(argv[1], {.timestamps = true}));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
