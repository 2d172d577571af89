// The server's OpenAI routes. Paths are relative, so a proxy may put the page under a prefix.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(path, key, options) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { headers, ...options });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(body?.error?.message ?? `The server answered ${response.status}.`, response.status);
}

export async function listChatModels(key) {
  const { data } = await (await request("v1/models", key)).json();
  return data.filter((card) => card.endpoints.includes("/v1/chat/completions")).map((card) => card.id);
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    yield* lines;
  }
}

/** Yields the chunks of a reply, each with the usage so far. */
export async function* streamChat(fields, key, signal) {
  const stream_options = { include_usage: true, continuous_usage_stats: true };
  const body = JSON.stringify({ ...fields, stream: true, stream_options });
  const response = await request("v1/chat/completions", key, { method: "POST", body, signal });
  for await (const line of linesOf(response)) {
    if (line === "data: [DONE]") return;
    if (!line.startsWith("data: ")) continue;
    const chunk = JSON.parse(line.slice("data: ".length));
    if (chunk.error) throw new Refusal(chunk.error.message);
    yield chunk;
  }
  throw new Error("The connection was lost.");
}
