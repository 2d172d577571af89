// The time to compile a schema and to make each mask along a reply, in microseconds of CPU time.
//
//   token_masks MODEL
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <numeric>

#include "text/grammar/grammar.h"

namespace wick {
namespace {

struct Case {
  const char* name;
  const char* schema;
  const char* reply;
};

constexpr const char* kPerson =
    R"({"name": "Ada Lovelace", "age": 36, "score": 0.875, "role": "author", "tags": ["maths", )"
    R"("engines"], "bio": "She wrote the first published program, and \"notes\" thrice as long."})";

constexpr std::array<Case, 5> kCases = {{
    {"json_object", R"({"type": "object"})", kPerson},
    {"Pydantic model",
     R"({"type": "object", "required": ["name", "age"], "properties": {"name": {"type": "string"},
         "age": {"type": "integer", "minimum": 0, "maximum": 150},
         "score": {"anyOf": [{"type": "number"}, {"type": "null"}]},
         "role": {"enum": ["author", "editor", "reader"]},
         "tags": {"type": "array", "items": {"type": "string"}},
         "bio": {"type": "string", "maxLength": 80}}})",
     kPerson},
    {"formats",
     R"({"prefixItems": [{"format": "date-time"}, {"format": "uuid"}, {"format": "email"}]})",
     R"(["2024-02-29T12:30:00Z", "123e4567-e89b-12d3-a456-426614174000", "ada@example.org"])"},
    {"pattern", R"({"pattern": "^[A-Za-z ]+$"})", R"("She wrote the first published program")"},
    {"counted pattern", R"({"pattern": "^[A-Za-z ]{1,50}$"})",
     R"("She wrote the first published program")"},
}};

template <typename Work>
double microseconds(Work work) {
  const std::clock_t start = std::clock();
  work();
  return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void run(const Tokenizer& tokenizer) {
  constexpr int kRounds = 20;
  std::optional<grammar::Compiler> compiler;
  fmt::print("{} tokens, indexed in {:.0f} ms\n", tokenizer.vocab_size(),
             microseconds([&] { compiler.emplace(token_bytes(tokenizer)); }) / 1000);
  fmt::print("{:16}{:>9}{:>9}{:>9}{:>9}\n", "", "compile", "mean", "median", "p99");
  std::vector<std::uint32_t> mask(tokenizer.vocab_size() / 32 + 1);
  for (const auto& [name, schema, reply] : kCases) {
    const grammar::ReplyForm form{.schema = OrderedJson::parse(schema)};
    double compiling = 0;
    std::vector<double> times;
    for (int round = 0; round < kRounds; ++round) {
      std::unique_ptr<TokenConstraint> constraint;
      compiling += microseconds([&] { constraint = compiler->compile(form, {}); });
      for (const TokenId id : tokenizer.encode(reply, {.add_special_tokens = false})) {
        times.push_back(microseconds([&] {
          constraint->fill_mask(mask);
          constraint->accept(id);
        }));
      }
    }
    std::ranges::sort(times);
    fmt::print("{:16}{:9.0f}{:9.0f}{:9.0f}{:9.0f}\n", name, compiling / kRounds,
               std::reduce(times.begin(), times.end()) / static_cast<double>(times.size()),
               times[times.size() / 2], times[times.size() * 99 / 100]);
  }
}

}  // namespace
}  // namespace wick

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: token_masks MODEL\n", stderr);
    return 2;
  }
  wick::run(wick::Tokenizer(argv[1]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
