// serve MODEL: starts a server, and prints where.
#include <wick/server.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  wick::Generator generator(argv[1], {.device = wick::Device::cpu()});
  std::cout << wick::Server(generator, {.port = 0}).url();
}
