#include "cli/peer_flags.h"

#include <algorithm>
#include <array>

namespace wick::cli {
namespace {

constexpr std::string_view kWholeModel = "and puts all layers on that device";

constexpr auto kPeerFlags = std::to_array<PeerFlag>({
    // llama.cpp
    {"-a", "--served-model-name"},
    {"--alias", "--served-model-name"},
    {"-b", "--max-batch-tokens"},
    {"--batch-size", "--max-batch-tokens"},
    {"-c", "--context"},
    {"--ctx-size", "--context"},
    {"--chat-template-file", "--chat-template"},
    {"-cnv", "--chat"},
    {"--conversation", "--chat"},
    {"-f", "--prompt-file"},
    {"--file", "--prompt-file"},
    {"-hf", "--model"},
    {"--hf-repo", "--model"},
    {"--lora", "--adapter"},
    {"--n-predict", "--max-tokens"},
    {"--predict", "--max-tokens"},
    {"-ngl", "--device", kWholeModel},
    {"--gpu-layers", "--device", kWholeModel},
    {"--n-gpu-layers", "--device", kWholeModel},
    {"-np", "--max-batch-requests"},
    {"--parallel", "--max-batch-requests"},
    {"-r", "--stop"},
    {"--reverse-prompt", "--stop"},
    {"-s", "--seed"},
    {"-sys", "--system"},
    {"--system-prompt", "--system"},
    {"-t", "--threads"},
    {"--temp", "--temperature"},
    // vLLM
    {"--allowed-origins", "--cors-allow-origin"},
    {"--download-dir", "--huggingface-hub-cache"},
    {"--gpu-memory-utilization", "--kv-memory", "which takes a size, such as 8GiB"},
    {"--kv-cache-memory-bytes", "--kv-memory"},
    {"--lora-modules", "--adapter"},
    {"--max-model-len", "--context"},
    {"--max-num-batched-tokens", "--max-batch-tokens"},
    {"--max-num-seqs", "--max-batch-requests"},
    {"--quantization", "--quant"},
    {"--repetition-penalty", "--repeat-penalty"},
    {"-tp", "--tensor-parallel"},
    {"--tensor-parallel-size", "--tensor-parallel"},
    // Ollama's parameters
    {"--num-ctx", "--context"},
    {"--num-predict", "--max-tokens"},
});

}  // namespace

std::optional<PeerFlag> find_peer_flag(std::string_view name) {
  const auto found = std::ranges::find(kPeerFlags, name, &PeerFlag::name);
  return found == kPeerFlags.end() ? std::nullopt : std::optional(*found);
}

}  // namespace wick::cli
