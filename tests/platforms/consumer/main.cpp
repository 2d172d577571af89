// generate MODEL PROMPT TOKENS
#include <cstdlib>

int print_reply(const char* model, const char* prompt, int tokens);

int main(int argc, char** argv) {
  return argc == 4 ? print_reply(argv[1], argv[2], std::atoi(argv[3])) : 2;
}
