#pragma once

#include <array>

#include "chat/call_syntax.h"

// The families' ways to write a tool call. docs/openai-api.md has an example of each.
namespace wick {

inline constexpr CallSyntax kHermesCalls{.open = "<tool_call>",
                                         .before_calls = "\n",
                                         .before_name = R"({"name": ")",
                                         .after_name = R"(", "arguments": )",
                                         .after_arguments = "}",
                                         .close = "\n</tool_call>",
                                         .sign = R"("arguments")"};

inline constexpr CallSyntax kLlamaCalls{.open = "<|python_tag|>",
                                        .before_name = R"({"name": ")",
                                        .after_name = R"(", "parameters": )",
                                        .after_arguments = "}",
                                        .end_token = "<|eom_id|>",
                                        .sign = R"({"name": "probe", "parameters": {"key")",
                                        .is_known_by_token = true};

inline constexpr CallSyntax kQwenXmlCalls{.open = "<tool_call>",
                                          .before_calls = "\n",
                                          .before_name = "<function=",
                                          .after_name = ">\n",
                                          .arguments = {.before_key = "<parameter=",
                                                        .after_key = ">",
                                                        .after_value = "</parameter>",
                                                        .padding = "\n"},
                                          .after_arguments = "\n</function>",
                                          .close = "\n</tool_call>",
                                          .may_lack_open = true,
                                          .sign = "<function=probe>"};

inline constexpr CallSyntax kHarmonyCalls{.header = "<|channel|>commentary ",
                                          .open = "to=",
                                          .before_name = "functions.",
                                          .after_name = " <|constrain|>json",
                                          .before_arguments = "<|message|>",
                                          .may_lack_before_name = true,
                                          .end_token = "<|call|>",
                                          .sign = "to=functions.probe<|channel|>"};

inline constexpr CallSyntax kGemmaCalls{.open = "<|tool_call>",
                                        .before_name = "call:",
                                        .arguments = {.verbatim_quote = R"(<|"|>)"},
                                        .close = "<tool_call|>",
                                        .end_token = "<|tool_response>",
                                        .sign = "call:probe{"};

inline constexpr CallSyntax kMistralCalls{
    .open = "[TOOL_CALLS]", .before_arguments = "[ARGS]", .sign = "[ARGS]"};

inline constexpr CallSyntax kMistralNemoCalls{.open = "[TOOL_CALLS]",
                                              .before_calls = "[",
                                              .before_name = R"({"name": ")",
                                              .after_name = R"(", "arguments": )",
                                              .after_arguments = "}",
                                              .close = "]",
                                              .is_list = true,
                                              .sign = R"("arguments")"};

inline constexpr CallSyntax kDeepSeekV3Calls{
    .open = "<｜tool▁calls▁begin｜>",
    .before_name = "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    .after_name = "\n```json\n",
    .after_arguments = "\n```<｜tool▁call▁end｜>",
    .close = "<｜tool▁calls▁end｜>",
    .is_list = true,
    .sign = "<｜tool▁sep｜>probe"};

inline constexpr CallSyntax kDeepSeekV31Calls{.open = "<｜tool▁calls▁begin｜>",
                                              .before_name = "<｜tool▁call▁begin｜>",
                                              .after_name = "<｜tool▁sep｜>",
                                              .after_arguments = "<｜tool▁call▁end｜>",
                                              .close = "<｜tool▁calls▁end｜>",
                                              .is_list = true,
                                              .sign = "probe<｜tool▁sep｜>"};

inline constexpr CallSyntax kDeepSeekV32Calls{
    .open = "<｜DSML｜function_calls>",
    .before_calls = "\n",
    .before_name = R"(<｜DSML｜invoke name=")",
    .after_name = "\">\n",
    .arguments = {.before_key = R"(<｜DSML｜parameter name=")",
                  .after_key = "\"",
                  .before_value = ">",
                  .after_value = "</｜DSML｜parameter>"},
    .after_arguments = "\n</｜DSML｜invoke>",
    .close = "\n</｜DSML｜function_calls>",
    .is_list = true,
    .sign = "<｜DSML｜invoke"};

inline constexpr CallSyntax kGlmCalls{.open = "<tool_call>",
                                      .arguments = {.before_key = "<arg_key>",
                                                    .after_key = "</arg_key>",
                                                    .before_value = "<arg_value>",
                                                    .after_value = "</arg_value>"},
                                      .close = "</tool_call>",
                                      .end_token = "<|observation|>",
                                      .sign = "<arg_key>"};

inline constexpr CallSyntax kLfmCalls{.open = "<|tool_call_start|>",
                                      .before_calls = "[",
                                      .after_name = "(",
                                      .arguments = {.after_key = "="},
                                      .after_arguments = ")",
                                      .close = "]<|tool_call_end|>",
                                      .is_list = true,
                                      .sign = "[probe(",
                                      .is_known_by_token = true};

inline constexpr CallSyntax kPhiCalls{.open = "<|tool_call|>",
                                      .before_calls = "[",
                                      .before_name = R"({"name": ")",
                                      .after_name = R"(", "arguments": )",
                                      .after_arguments = "}",
                                      .close = "]<|/tool_call|>",
                                      .is_list = true,
                                      .sign = R"("arguments")",
                                      .is_known_by_token = true};

inline constexpr CallSyntax kKimiCalls{.open = "<|tool_calls_section_begin|>",
                                       .before_name = "<|tool_call_begin|>functions.",
                                       .after_name = ":0",
                                       .before_arguments = "<|tool_call_argument_begin|>",
                                       .after_arguments = "<|tool_call_end|>",
                                       .close = "<|tool_calls_section_end|>",
                                       .is_list = true,
                                       .is_named_by_id = true,
                                       .sign = "<|tool_call_argument_begin|>",
                                       .is_known_by_token = true};

/// Of those that share a marker, the one with the weakest sign is last.
inline constexpr std::array kCallSyntaxes{
    &kQwenXmlCalls, &kGlmCalls,         &kHermesCalls,     &kHarmonyCalls,     &kGemmaCalls,
    &kMistralCalls, &kMistralNemoCalls, &kDeepSeekV3Calls, &kDeepSeekV31Calls, &kDeepSeekV32Calls,
    &kLfmCalls,     &kPhiCalls,         &kKimiCalls,       &kLlamaCalls};

}  // namespace wick
