#include <bit>
#include <functional>

#include "backends/cuda/launch/common.h"

namespace wick::cuda::launch {
namespace {

// The compiler's messages count the lines of the user's own source.
constexpr std::string_view kUserDefinitions = R"(namespace {space} {{
#line 1 "{name}"
{source}
#line 1 "the call of {name}"
struct Entry {{ static void call(auto... arguments) {{ {space}::run(arguments...); }} }};
}})";

}  // namespace

void run_user_kernel(Context& context, const UserKernelArgs& args) {
  static_assert(UserParams::kWords == UserKernelArgs::kMaxArguments);
  if (args.threads < 1 || args.threads > kMaxThreads) {
    fail("{}: threads must be from 1 to {}, but is {}", args.name, kMaxThreads, args.threads);
  }
  if (std::ranges::count(args.blocks, 0) > 0) return;

  const std::string space =
      fmt::format("user_{}_{:x}", args.name, std::hash<std::string_view>()(args.source));
  std::string type = fmt::format("UserKernel<{}::Entry, {}", space, args.threads);
  UserParams params{};
  int count = 0;
  const auto add = [&](auto value, const std::string& value_type) {
    type += fmt::format(", UserArgument<{}, {}>", count, value_type);
    params.words[count++] = std::bit_cast<i64>(value);
  };
  for (const Tensor& x : args.inputs) add(x.data(), fmt::format("const {}*", x.dtype()));
  for (const Tensor& x : args.outputs) add(x.data(), fmt::format("{}*", x.dtype()));
  for (const Scalar& x : args.numbers)
    x.is_integer() ? add(x.integer(), "i64") : add(x.real(), "f64");

  const auto definitions = [&] {
    return fmt::format(kUserDefinitions, fmt::arg("space", space), fmt::arg("name", args.name),
                       fmt::arg("source", args.source));
  };
  context.launch(
      {.file = "user", .type = type + ">", .max_threads = args.threads, .definitions = definitions},
      {.grid = args.blocks, .threads = args.threads, .shared_bytes = args.shared_bytes}, params);
}

}  // namespace wick::cuda::launch
