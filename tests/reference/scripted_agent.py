"""A scripted model that goes through a tool loop, for the APIs that spell a chat in their own way.

Each reply comes out only after a prompt as long as transformers' for the chat that is given here.
"""

import contextlib
import os

from scripted_models import END, write_scripted_model, write_tokenizer
from serving import serve

SYSTEM = "Be brief."
QUESTION = "How is it in Köln?"
REMINDER = "Use Celsius."
RESULTS = ["Rain, 9 degrees", "12:00"]
THOUGHT = "Hm, a < b."
REMARK = "One moment."
ANSWER = "It rains at noon."
CALLS = [("weather", {"city": "Köln"}), ("clock", {"zone": "UTC"})]
SCHEMAS = {
    name: {
        "type": "object",
        "properties": {key: {"enum": [value, "Oslo"]} for key, value in arguments.items()},
        "required": list(arguments),
        "additionalProperties": False,
    }
    for name, arguments in CALLS
}
DESCRIPTION = "Looks it up."
CHAT_TOOLS = [
    {"type": "function", "function": {"name": name, "description": DESCRIPTION, "parameters": s}}
    for name, s in SCHEMAS.items()
]


def template_of(test_data, name):
    return (test_data / "chat-templates" / f"{name}.jinja").read_text()


def write_agent(folder, test_data):
    """It thinks, remarks and makes both calls. After their results and the reminder, it answers."""
    template = template_of(test_data, "Qwen-Qwen3-0.6B")
    first = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": QUESTION}]
    calls = [{"function": {"name": name, "arguments": arguments}} for name, arguments in CALLS]
    second = [
        *first,
        {"role": "assistant", "reasoning_content": THOUGHT, "content": REMARK, "tool_calls": calls},
        {"role": "tool", "content": RESULTS[0]},
        {"role": "tool", "content": f"{RESULTS[1]}\n\n<system>\n{REMINDER}\n</system>"},
    ]
    reply = (
        f"<think>\n{THOUGHT}\n</think>\n\n{REMARK}\n"
        '<tool_call>\n{"name": "weather", "arguments": {"city": "Köln"}}\n</tool_call>\n'
        '<tool_call>\n{"name": "clock", "arguments": {"zone": "UTC"}}\n</tool_call>'
    )
    tokenizer = write_tokenizer(folder, template, special_markers=False)

    def length(chat):
        prompt = tokenizer.apply_chat_template(chat, tools=CHAT_TOOLS, add_generation_prompt=True)
        return len(prompt["input_ids"])

    gap = length(second) - length(first) - len(tokenizer.encode(reply))
    script = reply + END * gap + ANSWER
    return write_scripted_model(folder, template, script, first, tools=CHAT_TOOLS)


@contextlib.contextmanager
def serve_failing_agent(folder, test_data):
    """Its file is cut short while it is served, which fails every reply."""
    with serve(write_agent(folder, test_data), "--device", "cpu") as server:
        os.truncate(folder / "model.safetensors", 0)
        yield server
