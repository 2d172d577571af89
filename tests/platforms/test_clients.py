"""Agent frameworks and other heavy clients, unchanged, against a server with default settings."""

import asyncio
import json
import os
import random
from pathlib import Path

import pytest
from cued_models import write_cued_model
from scripted_agent import template_of
from serving import serve

# Each would otherwise fetch from, or report to, its makers.
os.environ |= {
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}

QUESTION = "How is it in Oslo?"
ANSWER = "It rains at noon."
CALLS = [("clock", "CET"), ("clock", "UTC"), ("weather", "Oslo", 2)]
# The model goes on only as far as the prompt shows its calls, and what they gave.
CUE = """
{%- set prompt %}TEMPLATE{% endset %}{{ prompt }}
{%- if '"zone":' in prompt and '12:00 CET' in prompt and '12:00 UTC' in prompt %}<answer>
{%- elif '"Oslo"' in prompt and 'Rain in Oslo' in prompt %}<clock>
{%- elif 'Gives the forecast.' in prompt %}<weather>{% endif %}"""


def call(name, **arguments):
    return f"\n<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


SCRIPTS = [
    ["<weather>", "<think>", "Hm, rain?", "</think>", call("weather", city="Oslo", days=2)],
    ["<clock>", "One moment.", call("clock", zone="CET"), call("clock", zone="UTC")],
    ["<answer>", "It rains", " at noon."],
]
streaming = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
every_api = pytest.mark.parametrize("api", ["chat", "responses", "messages"])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not os.environ.get("WICK_TEST_DATA"):
        pytest.skip("WICK_TEST_DATA is not set")
    test_data = Path(os.environ["WICK_TEST_DATA"])
    template = CUE.replace("TEMPLATE", template_of(test_data, "Qwen-Qwen3-0.6B"))
    with serve(write_cued_model(tmp_path_factory.mktemp("agent"), template, SCRIPTS)) as server:
        yield server.url


@pytest.fixture
def tools(url, monkeypatch):
    """The test has to make each call once."""
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    for name in "OPENAI_API_KEY", "ANTHROPIC_API_KEY":
        monkeypatch.setenv(name, "none")
    calls = []

    def weather(city: str, days: int) -> str:
        """Gives the forecast."""
        calls.append(("weather", city, days))
        return f"Rain in {city}"

    def clock(zone: str) -> str:
        """Gives the time."""
        calls.append(("clock", zone))
        return f"12:00 {zone}"

    yield [weather, clock]
    assert sorted(calls) == CALLS


@streaming
@pytest.mark.parametrize("api", ["chat_completions", "responses"])
def test_openai_agents(tools, api, stream):
    import agents
    from openai import AsyncOpenAI

    # The default client is global, and would outlive its event loop.
    provider = agents.OpenAIProvider(openai_client=AsyncOpenAI(), use_responses=api == "responses")
    agent = agents.Agent("a", instructions="Be brief.", tools=[*map(agents.function_tool, tools)])
    options = {"run_config": agents.RunConfig(model_provider=provider)}

    async def run():
        if not stream:
            return await agents.Runner.run(agent, QUESTION, **options)
        result = agents.Runner.run_streamed(agent, QUESTION, **options)
        assert [event async for event in result.stream_events()]
        return result

    assert asyncio.run(run()).final_output == ANSWER


@streaming
@pytest.mark.parametrize("provider", ["openai-chat", "openai-responses", "anthropic"])
def test_pydantic_ai(tools, provider, stream):
    from pydantic_ai import Agent

    kinds = set()

    async def read_all(_, events):
        kinds.update([event.event_kind async for event in events])

    agent = Agent(f"{provider}:any", instructions="Be brief.", tools=tools)
    result = asyncio.run(agent.run(QUESTION, event_stream_handler=read_all if stream else None))
    assert result.output == ANSWER and ("part_delta" in kinds) == stream


@streaming
@every_api
def test_langchain(tools, api, stream):
    from langchain.agents import create_agent
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if api == "messages":
        model = ChatAnthropic(model="any", streaming=stream)
    else:
        model = ChatOpenAI(model="any", streaming=stream, use_responses_api=api == "responses")
    agent = create_agent(model, tools, system_prompt="Be brief.")
    assert agent.invoke({"messages": [("user", QUESTION)]})["messages"][-1].text == ANSWER


@streaming
@pytest.mark.parametrize("model", ["openai/any", "openai/responses/any", "anthropic/any"])
def test_litellm(url, tools, model, stream):
    import litellm
    from langchain_core.utils.function_calling import convert_to_openai_tool

    request = {"model": model, "tools": [*map(convert_to_openai_tool, tools)], "stream": stream}
    request["api_base"] = url if model.startswith("anthropic") else f"{url}/v1"
    by_name = {tool.__name__: tool for tool in tools}
    messages = [{"role": "user", "content": QUESTION}]
    for _ in SCRIPTS:
        reply = litellm.completion(messages=messages, **request)
        choices = (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices
        for message in (choice.message for choice in choices):
            messages.append(message)
            for each in message.tool_calls or []:
                result = by_name[each.function.name](**json.loads(each.function.arguments))
                messages.append({"role": "tool", "tool_call_id": each.id, "content": result})
    assert messages[-1].content == ANSWER


def test_cohere_reranks_as_sentence_transformers_does():
    import cohere
    import torch
    from sentence_transformers import CrossEncoder

    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "What do cats eat?"
    documents = ["Trucks burn diesel.", "Cats eat fish and meat.", "Kittens drink milk."]
    ranks = CrossEncoder(name).rank(query, documents, top_k=2, activation_fn=torch.sigmoid)
    expected = [(rank["corpus_id"], pytest.approx(rank["score"], abs=1e-4)) for rank in ranks]
    with serve(name, "--device", "cpu") as server:
        for client in cohere.Client, cohere.ClientV2:
            rerank = client("none", base_url=server.url).rerank
            results = rerank(model="", query=query, documents=documents, top_n=2).results
            assert [(each.index, each.relevance_score) for each in results] == expected


def test_lm_eval_scores_choices_as_with_transformers(reply, tmp_path):
    import lm_eval

    draw = random.Random(0)
    with open(tmp_path / "sums.jsonl", "w") as file:
        for _ in range(12):
            a, b = draw.randrange(20), draw.randrange(20)
            choices = [str(a + b), str(a + b + 1), "a café's worth"]
            print(json.dumps({"question": f"{a} plus {b} is", "choices": choices}), file=file)
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": file.name}, "cache_dir": str(tmp_path)},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
    }

    def evaluate(kind, **arguments):
        run = lm_eval.simple_evaluate(kind, arguments, [dict(task)], device="cpu", num_fewshot=2)
        pairs = [pair for sample in run["samples"]["sums"] for pair in sample["filtered_resps"]]
        return run["results"]["sums"], *zip(*pairs, strict=True)

    folder = str(reply.folder)
    metrics, scores, are_greedy = evaluate("hf", pretrained=folder, dtype="float32")
    assert len(scores) == 36 and len(set(are_greedy)) == 2
    with serve(folder, "--device", "cpu") as server:
        found = evaluate("local-completions", model=folder, base_url=f"{server.url}/v1/completions")
    assert found == (metrics, pytest.approx(scores, abs=1e-3), are_greedy)
