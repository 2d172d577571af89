#include "cli/peer_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>

namespace wick::cli {
namespace {

constexpr std::string_view kTakesASize = "which takes a size, such as 8GiB";
constexpr std::string_view kTemplateTells =
    "as it reads tool calls and reasoning in the syntax of the model's chat template";
constexpr std::string_view kFilesTell = "as the model's files tell its kind";
constexpr std::string_view kTakesALevel = "which takes none, low, medium or high";
constexpr std::string_view kChatConverses = "as `wick chat` always holds a conversation";
constexpr std::string_view kAlwaysOn = "as that is always on";

constexpr auto kPeerNames = std::to_array<PeerName>({
    // llama.cpp
    {"-a", "--served-model-name"},
    {"--alias", "--served-model-name"},
    {"-b", "--max-batch-tokens"},
    {"--batch-size", "--max-batch-tokens"},
    {"-c", "--context"},
    {"--ctx-size", "--context"},
    {"--chat-template-file", "--chat-template"},
    {"--chat-template-kwargs", "--reasoning-effort", kTakesALevel},
    {"--chat-template-kwargs", "", "as a request to the server has chat_template_kwargs"},
    {"-cnv", "--chat"},
    {"-cnv", "", kChatConverses},
    {"--conversation", "--chat"},
    {"--conversation", "", kChatConverses},
    {"--embedding", "", kFilesTell},
    {"--embeddings", "", kFilesTell},
    {"-f", "--prompt-file"},
    {"-fa", "", kAlwaysOn},
    {"--flash-attn", "", kAlwaysOn},
    {"--file", "--prompt-file"},
    {"-hf", "--model"},
    {"--cpu-moe", "--gpu-memory", kTakesASize},
    {"--n-cpu-moe", "--gpu-memory", kTakesASize},
    {"-ctk", "--kv-dtype"},
    {"--cache-type-k", "--kv-dtype"},
    {"-ctv", "--kv-dtype"},
    {"--cache-type-v", "--kv-dtype"},
    {"--hf-repo", "--model"},
    {"--jinja", "", kAlwaysOn},
    {"--lora", "--adapter"},
    {"--metrics", "", kAlwaysOn},
    {"--n-predict", "--max-tokens"},
    {"--predict", "--max-tokens"},
    {"-ngl", "--gpu-memory", kTakesASize},
    {"--gpu-layers", "--gpu-memory", kTakesASize},
    {"--n-gpu-layers", "--gpu-memory", kTakesASize},
    {"-np", "--max-batch-requests"},
    {"--parallel", "--max-batch-requests"},
    {"-r", "--stop"},
    {"--reasoning-budget", "--reasoning-effort", kTakesALevel},
    {"--reasoning-budget", "", "as a request to the server has thinking_token_budget"},
    {"--reasoning-format", "", kTemplateTells},
    {"--reranking", "", kFilesTell},
    {"--reverse-prompt", "--stop"},
    {"-s", "--seed"},
    {"-sys", "--system"},
    {"--system-prompt", "--system"},
    {"--system-prompt", "", "as a request to the server has its own system message"},
    {"-t", "--threads"},
    {"--temp", "--temperature"},
    // vLLM
    {"--allowed-origins", "--cors-allow-origin"},
    {"--download-dir", "--huggingface-hub-cache"},
    {"--enable-auto-tool-choice", "", kTemplateTells},
    {"--enable-prefix-caching", "", kAlwaysOn},
    {"--gpu-memory-utilization", "--gpu-memory", kTakesASize},
    {"--cpu-offload-gb", "--gpu-memory", kTakesASize},
    {"--kv-cache-dtype", "--kv-dtype"},
    {"--kv-cache-memory-bytes", "--kv-memory"},
    {"--lora-modules", "--adapter"},
    {"--max-model-len", "--context"},
    {"--max-num-batched-tokens", "--max-batch-tokens"},
    {"--max-num-seqs", "--max-batch-requests"},
    {"--quantization", "--quant"},
    {"--reasoning-parser", "", kTemplateTells},
    {"--repetition-penalty", "--repeat-penalty"},
    {"-tp", "--tensor-parallel"},
    {"--tensor-parallel-size", "--tensor-parallel"},
    {"--tool-call-parser", "", kTemplateTells},
    {"--trust-remote-code", "", "as it never runs a model's code"},
    // Ollama
    {"ls", "list"},
    {"ps", "", "as no daemon holds its models; a server lists its own at /v1/models"},
    {"rm", "remove"},
    {"run", "chat", "or generate for a single reply"},
    {"show", "list", "and a server describes its model at /info"},
    {"--num-ctx", "--context"},
    {"--num-predict", "--max-tokens"},
    {"--think", "--reasoning-effort", kTakesALevel},
});

}  // namespace

std::string PeerName::advice() const {
  const std::string remark = note.empty() ? "" : fmt::format(", {}", note);
  return own_name.empty() ? fmt::format("wick needs no {}{}", name, remark)
                          : fmt::format("in place of {}, wick has {}{}", name, own_name, remark);
}

std::vector<PeerName> find_peer_names(std::string_view name) {
  std::vector<PeerName> found;
  std::ranges::copy_if(kPeerNames, std::back_inserter(found),
                       [&](const PeerName& peer) { return peer.name == name; });
  return found;
}

}  // namespace wick::cli
