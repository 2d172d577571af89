// A cuBLASLt from which all functions but one have moved away.
#include <cstddef>

extern "C" std::size_t cublasLtGetVersion() { return 120100; }
