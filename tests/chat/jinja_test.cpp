// jinja_cases.json holds templates and what Jinja makes of them, which
// tests/reference/test_chat_templates.py confirms.

#include <random>

#include "chat/conversation.h"
#include "core/files.h"
#include "formats/json.h"
#include "support/files.h"
#include "text/jinja/template.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer/unicode.h"

namespace wick::jinja {
namespace {

const OrderedJson& cases() {
  static const OrderedJson all =
      parse_ordered_json(read_file(WICK_JINJA_CASES, kMaxJsonFileBytes), "cases");
  return all;
}

std::string render(const std::string& source) {
  static const Conversation conversation(
      R"({"messages": [{"role": "user"}], "chat_template_kwargs": )" + cases()["variables"].dump() +
      "}");
  return Template(source, "test").render(conversation.variables).bytes();
}

class JinjaRenders : public ::testing::TestWithParam<std::string> {};

TEST_P(JinjaRenders, AsPythonDoes) {
  for (const OrderedJson& example : cases()["renders"].at(GetParam())) {
    SCOPED_TRACE(example[0].get<std::string>());
    EXPECT_NO_THROW(EXPECT_EQ(render(example[0]), example[1].get<std::string>()));
  }
}

INSTANTIATE_TEST_SUITE_P(, JinjaRenders,
                         ::testing::Values("whitespace", "literals", "operators", "lookups",
                                           "statements", "filters", "tojson", "tests", "methods"),
                         [](const auto& test) { return test.param; });

TEST(Jinja, FailsWherePythonDoes) {
  for (const OrderedJson& example : cases()["fails"]) {
    SCOPED_TRACE(example[0].get<std::string>());
    EXPECT_ERROR(render(example[0]), example[1].get<std::string>());
  }
}

TEST(Jinja, RefusesByNameWhatItLacks) {
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {"{% include 'a' %}", R"(the tag "include")"},
      {"{% call f() %}{% endcall %}", R"(the tag "call")"},
      {"{% for x in xs recursive %}{% endfor %}", "a recursive loop"},
      {"{% for x in xs %}{{ loop.changed(x) }}{% endfor %}", "loop.changed()"},
      {"{% macro f() %}{{ varargs }}{% endmacro %}{{ f() }}", R"(the variable "varargs")"},
      {"{{ s | wordwrap }}", R"(the filter "wordwrap")"},
      {"{{ s is filter }}", R"(the test "filter")"},
      {"{{ s.zfill(3) }}", "the method zfill() of str"},
      {"{{ joiner() }}", R"(the function "joiner")"},
      {"{{ d.items }}", "printing a function"},
      {"{{ xs | map('string') }}", "printing a generator"},
      {"{{ '%5d' % 1 }}", R"(the format "%5d")"},
      {"{{ '{:>5}'.format(1) }}", R"(the format field ":>5")"},
      {"{{ strftime_now('%999999999Y') }}", R"(the format "%999999999Y")"},
      {"{{ 2 ** 64 }}", "an integer beyond 64 bits"},
      {"{{ 9223372036854775807 + 1 }}", "an integer beyond 64 bits"},
      {"{{ (-9223372036854775807 - 1) // -1 }}", "an integer beyond 64 bits"},
      {"{{ 1e300 | int }}", "an integer beyond 64 bits"},
      {"{{ '\\ud800' }}", "an escaped surrogate"},
  };
  for (const auto& refusal : refusals) {
    EXPECT_ERROR(render(refusal.first), refusal.second + " is not supported");
  }
}

TEST(Jinja, EveryCharacterKeepsItsOrigin) {
  // The template spells only a, b and ä, and its variable has only x, y and ÿ.
  const Entries variables = {{"v", TracedText("xÿ y", Origin::tool_result)}};
  for (const std::string expression : {"t",
                                       "t * 3",
                                       "t[1:]",
                                       "t[::-2]",
                                       "t[3] ~ t[0]",
                                       "t | list | join('a')",
                                       "t | reverse",
                                       "t | upper",
                                       "t | title",
                                       "t.title()",
                                       "t | capitalize | lower",
                                       "t | trim('a')",
                                       "t.lstrip('a')",
                                       "t | indent(v, true)",
                                       "t | replace('b', v)",
                                       "t.replace('', 'a')",
                                       "t.split() | join(v)",
                                       "t.rsplit('b', 1)",
                                       "t.splitlines()",
                                       "t.partition('x')",
                                       "t.rpartition('ÿ')",
                                       "t.removeprefix('a')",
                                       "v.join([t, 'b'])",
                                       "{t: [t]}",
                                       "{t: [t]} | tojson(indent=v)",
                                       "t | e",
                                       "t | safe + t",
                                       "(t ~ '%s') % t",
                                       "(t ~ '{}').format(t)",
                                       "dict(**{t: 1})",
                                       "t | list | sort | unique | join",
                                       "m(t)"}) {
    const TracedText text =
        Template("{% set t %}aä{{ v }}b{% endset %}{% macro m(s) %}a{{ s }}{% endmacro %}{{ " +
                     expression + " }}",
                 "test")
            .render(variables);
    const auto [codes, origins] = Characters(lower(text));
    int letters = 0;
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const std::size_t letter = std::u32string_view(U"abäxyÿ").find(codes[i]);
      if (letter == kNowhere) continue;
      ++letters;
      EXPECT_EQ(origins[i], letter < 3 ? Origin::model : Origin::tool_result) << expression;
    }
    EXPECT_GT(letters, 1) << expression;
  }
}

TEST(Jinja, DamagedTemplatesGiveTextOrAnError) {
  std::vector<std::u32string> sources;
  for (const OrderedJson& group : cases()["renders"]) {
    for (const OrderedJson& example : group)
      sources.push_back(decode(example[0].get<std::string>()));
  }
  std::mt19937 random(1);
  int rendered = 0;
  for (int round = 0; round < 5000; ++round) {
    std::u32string source = sources[random() % sources.size()];
    const std::u32string& donor = sources[random() % sources.size()];
    const std::size_t from = random() % donor.size();
    const std::size_t to = random() % source.size();
    const std::size_t size = random() % 8;
    source.replace(to, random() % 8, donor, from, size);
    try {
      EXPECT_TRUE(tokenization::is_utf8(render(encode(source)))) << encode(source);
      ++rendered;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith("test: line "));
      EXPECT_TRUE(tokenization::is_utf8(error.what())) << encode(source);
    }
  }
  EXPECT_GT(rendered, 500);
}

}  // namespace
}  // namespace wick::jinja
