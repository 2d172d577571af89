#include "support/files.h"
#include "text/jinja/budget.h"
#include "text/jinja/template.h"

namespace wick::jinja {
namespace {

std::string render(const std::string& source) {
  return Template(source, "test").render({}).bytes();
}

std::string repeat(std::string_view text, int count) {
  TextBuilder out;
  out.repeat(TracedText(std::string(text)), count);
  return out.take().bytes();
}

/// Starts with ns.v = `first`, and sets it to `next` so many times.
std::string iterate(const std::string& first, const std::string& next, int times) {
  return "{% set ns = namespace(v=" + first + ") %}{% for i in range(" + std::to_string(times) +
         ") %}{% set ns.v = " + next + " %}{% endfor %}";
}

/// Uses up nine tenths of the steps quickly, so that a slow way of running out need not take long.
std::string after_most_steps(const std::string& source) {
  const std::size_t rounds = kMaxSteps * 9 / 10 * kBytesPerStep / 1'000'000;
  return "{% set long = 'x' * 1000000 %}{% for i in range(" + std::to_string(rounds) +
         ") %}{% if 'y' in long %}{% endif %}{% endfor %}" + source;
}

TEST(JinjaLimits, Source) {
  EXPECT_EQ(render(std::string(kMaxSourceBytes, 'a')).size(), kMaxSourceBytes);
  EXPECT_ERROR(render(std::string(kMaxSourceBytes + 1, 'a')), "limit of 1.0 MiB");
  EXPECT_ERROR(render("caf\xE9"), "not UTF-8");
}

TEST(JinjaLimits, NestedSyntax) {
  EXPECT_EQ(render("{{ " + repeat("(", 60) + "1" + repeat(")", 60) + " }}"), "1");
  for (const char* opener : {"(", "[", "{1:", "not ", "-", "f(", "a[", "1 if 1 else ", "a|f("}) {
    EXPECT_ERROR(
        render("{{ " + repeat(opener, 20'000) + repeat("}", 20'000 * (opener[0] == '{')) + " }}"),
        "limit of 64 levels")
        << opener;
  }
  EXPECT_ERROR(render(repeat("{% if 1 %}", 20'000)), "limit of 64 levels");
  EXPECT_ERROR(render("{% set " + repeat("(", 20'000) + " %}"), "limit of 64 levels");
}

TEST(JinjaLimits, LongChains) {
  EXPECT_EQ(render("{{ 1" + repeat("+1", 149) + " }}"), "150");
  EXPECT_EQ(render("{% if 0 %}" + repeat("{% elif 0 %}", 2000) + "{% else %}a{% endif %}"), "a");
  for (const char* link : {"+1", ".a", "|d", "()", "[0]", " or 1", " if 1"}) {
    EXPECT_ERROR(render("{{ a" + repeat(link, 20'000) + " }}"), "limit of 200 levels") << link;
  }
}

TEST(JinjaLimits, EndlessRecursion) {
  EXPECT_ERROR(render("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), "limit of 500 levels");
  EXPECT_ERROR(render("{% macro f(a=f()) %}{% endmacro %}{{ f() }}"), "limit of 500 levels");
  EXPECT_ERROR(render("{% set ns = namespace(loop={}) %}"
                      "{% for i in range(9999) if ns.loop.length or true %}"
                      "{% set ns.loop = loop %}{% endfor %}"),
               "limit of 500 levels");
}

TEST(JinjaLimits, NestedValues) {
  for (const char* next : {"[ns.v]", "{'a': ns.v}", "[ns.v].copy"}) {
    EXPECT_ERROR(render(iterate("0", next, 1000)), "limit of 200 levels") << next;
  }
}

TEST(JinjaLimits, ChainsAndCyclesOfNamespacesAreFreed) {
  EXPECT_EQ(render(iterate("0", "namespace(next=ns.v, first=ns)", 100'000) + "done"), "done");
  EXPECT_ERROR(render(iterate("0", "[ns]", 1) + "{{ ns.v }}"), "printing a namespace");
  EXPECT_ERROR(render(iterate("0", "[ns]", 1) + "{{ ns.v | tojson }}"), "written as JSON");
}

TEST(JinjaLimits, WhatOutlivesItsBlockIsRefused) {
  const std::string start = "{% set ns = namespace() %}{% for i in [1, 2] if i %}";
  EXPECT_ERROR(render(start + "{% macro f() %}{{ i }}{% endmacro %}{% set ns.f = f %}{% endfor %}"
                              "{{ ns.f() }}"),
               "after the block that defines it");
  EXPECT_ERROR(render(start + "{% set ns.l = loop %}{% break %}{% endfor %}{{ ns.l.last }}"),
               "a loop that has ended");
}

TEST(JinjaLimits, Steps) {
  EXPECT_EQ(render(after_most_steps("done")), "done");
  const std::vector<std::string> endless = {
      "{% set r = range(100000) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
      "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}",
      iterate("0", "[ns.v, ns.v]", 60) + "{{ ns.v == ns.v }}",
      iterate("0", "[ns.v, ns.v]", 60) + "{{ ns.v }}",
      "{{ (long[:5000] ~ 'y') in long }}",
      "{{ long.rfind(long[:5000] ~ 'y') }}",
      "{{ range(100000) | unique | list }}",
  };
  for (const std::string& source : endless) {
    EXPECT_ERROR(render(after_most_steps(source)), "limit of 50000000 steps") << source;
  }
}

TEST(JinjaLimits, TextSize) {
  const std::string text = "{% set s = 'x' * 100000 %}";
  const std::vector<std::string> huge = {
      "{{ 'x' * 9223372036854775807 }}",
      iterate("'x'", "ns.v ~ ns.v", 60),
      text + "{% for i in range(1000) %}{{ s }}{% endfor %}",
      text + "{{ s.replace('x', s) }}",
      text + "{{ s.join(s) }}",
      "{{ [[1]] | tojson(indent=20000000) }}",
  };
  for (const std::string& source : huge)
    EXPECT_ERROR(render(source), "limit of 32.0 MiB") << source;
}

TEST(JinjaLimits, Memory) {
  EXPECT_ERROR(render("{% set s = 'x' * 100000 %}"
                      "{{ ([s] * 5000) | map('safe') | list | length }}"),
               "limit of 256.0 MiB");
  EXPECT_ERROR(render("{{ (range(100000) | list) * 9223372036854775807 }}"), "limit of 256.0 MiB");
  EXPECT_EQ(render("{{ [] * 9223372036854775807 }}{{ '' * 9223372036854775807 }}"), "[]");
}

}  // namespace
}  // namespace wick::jinja
