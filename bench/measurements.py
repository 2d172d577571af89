"""The commands behind each section of docs/performance.md."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    section: str
    device: str
    # Run from the project's root, without a shell. {bin}, {lib}, {scratch} and {data} are folders.
    commands: list[str]


def gpu(section: str, *commands: str) -> Measurement:
    return Measurement(section, "cuda", list(commands))


def cpu(section: str, *commands: str) -> Measurement:
    return Measurement(section, "cpu", list(commands))


TRACE = (
    "env CUDA_INJECTION64_PATH={lib}/libkernel_trace.so {bin}/wick bench --device cuda --repeats 1"
    " -m bench/configs/llama-2-7b.json"
)
LLAMA_8B = "{bin}/wick bench --device cuda -m bench/configs/llama-3.1-8b.json"
STARTUP = "python bench/startup.py --model {scratch}/llama"
TOKENIZERS = ["falcon", "phi-3-mini", "all-minilm-l6-v2", "t5-small"]

MEASUREMENTS = {
    "gpu-decode": gpu("Generation on a GPU", "python bench/decode.py"),
    "gpu-batches": gpu("Generation on a GPU", "python bench/decode.py batches"),
    "gpu-families": gpu("Mixtures and hybrids on a GPU", "python bench/decode.py families"),
    "gpu-quantized": gpu("Quantized weights on a GPU", "python bench/decode.py quantized"),
    "gpu-offloaded": gpu("A model larger than the GPU", "python bench/decode.py offloaded"),
    "gpu-verify": gpu(
        "Speculative decoding",
        *(
            f"{{bin}}/verify_step bench/configs/{row}"
            for row in (
                "llama-3.1-8b.json",
                "llama-3.1-8b.json fp8",
                "llama-3.1-8b.json q4_k_m",
                "qwen3.5-27b.json",
                "qwen3-0.6b.json",
            )
        ),
    ),
    "gpu-generate": gpu("Generation on a GPU", "python bench/generate.py --compile"),
    "gpu-kernels": gpu("Generation on a GPU", TRACE, TRACE + " --quant q4_k_m"),
    "gpu-startup": gpu("Generation on a GPU", STARTUP, "taskset -c 0,1 " + STARTUP),
    "gpu-serve": gpu(
        "Serving on a GPU", "python bench/serve.py --config bench/configs/llama-3.1-8b.json"
    ),
    "gpu-own-model": gpu("Models of your own", "python bench/own_model.py --device cuda"),
    "gpu-adapters": gpu(
        "LoRA adapters",
        *(f"{LLAMA_8B} --batch {n}{more}" for n in (1, 32) for more in ("", " --adapters 8")),
    ),
    "gpu-embed": gpu("Embeddings", "python bench/embed.py"),
    "gpu-speech": gpu("Speech", "python bench/transcribe.py"),
    "gpu-image": gpu("Images", "python bench/image.py"),
    "gpu-train": gpu("Training", "python bench/train_gpu.py"),
    "gpu-attention": gpu(
        "Attention on a GPU",
        "python bench/attention.py",
        "env WICK_CUDA_ARCH=80 python bench/attention.py forward",
    ),
    "cpu-own-model": cpu("Models of your own", "python bench/own_model.py --device cpu"),
    "cpu-speculation": cpu("Speculative decoding", "python bench/speculation.py"),
    "cpu-t5": cpu("T5", "python bench/t5.py"),
    "cpu-embed": cpu("Embeddings", "python bench/embed.py --device cpu"),
    "cpu-speech": cpu("Speech", "python bench/transcribe.py --audio {data}/audio/jfk.wav"),
    "cpu-train": cpu("Training", "python bench/train_cpu.py"),
    "cpu-small-ops": cpu("Training", "{bin}/cpu_kernels --benchmark_filter=small_op"),
    "cpu-quantized": cpu("Generation on the CPU", "python bench/quantized_cpu.py --rounds 5"),
    "cpu-blocks": cpu(
        "Generation on the CPU",
        "python bench/quantized_cpu.py --config bench/configs/tinyllama-4-layers.json --blocks"
        " --rounds 5",
    ),
    "cpu-families": cpu(
        "Generation on the CPU",
        *(
            f"python bench/quantized_cpu.py --config bench/configs/{name}.json --types q4_k_m"
            " --prompt-tokens 512 --rounds 5"
            for name in ("qwen3.5-0.8b", "qwen3-30b-a3b-twelfth")
        ),
    ),
    "cpu-generate": cpu(
        "Generation on the CPU",
        "python bench/generate.py --device cpu --config bench/configs/tinyllama-1.1b.json"
        " --prompt-tokens 128 --new-tokens 32 --threads 2",
    ),
    "cpu-perplexity": cpu(
        "Quantization's cost", "python -m pytest -qs tests/reference/test_llama_cpp.py -k published"
    ),
    "cpu-attention": cpu(
        "Attention on the CPU", "taskset -c 0,1 python bench/attention.py --device cpu"
    ),
    "cpu-tokenizers": cpu(
        "Tokenizers",
        "python bench/tokenizer.py"
        + "".join(f" {{data}}/tokenizers/{name}/tokenizer.json" for name in TOKENIZERS),
    ),
    "cpu-masks": cpu("Structured output", "{bin}/token_masks HuggingFaceTB/SmolLM2-135M-Instruct"),
    "cpu-build": cpu("Building and compiling", "taskset -c 0,1 python bench/building.py clone"),
    "cpu-compile": cpu(
        "Building and compiling", "python bench/building.py precompile", "{bin}/compile_attention"
    ),
}
