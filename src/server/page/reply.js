// One reply: what has streamed in, and the element that shows it.

import { renderMarkdown } from "./markdown.js";

const shownMarkdown = new WeakMap();

/** Blocks that have not changed stay, and with them what the reader has selected. */
function show(container, markdown) {
  if (shownMarkdown.get(container) === markdown) return;
  shownMarkdown.set(container, markdown);
  const blocks = renderMarkdown(markdown);
  const shown = [...container.children];
  blocks.forEach((block, i) => {
    if (i >= shown.length) container.append(block);
    else if (!block.isEqualNode(shown[i])) shown[i].replaceWith(block);
  });
  for (const block of shown.slice(blocks.length)) block.remove();
}

export class Reply {
  element = document.getElementById("reply").content.firstElementChild.cloneNode(true);
  #reasoning = "";
  #answer = "";
  #isAtLimit = false;
  #interruption = "";
  // Each is a count of tokens and its time. The speed leaves out the reading of the prompt.
  #first = null;
  #last = null;

  constructor() {
    this.element.setAttribute("aria-busy", true);
  }

  /** Whether it broke off before it had any text. */
  get isLost() {
    return this.#interruption !== "" && !this.#answer && !this.#reasoning;
  }

  get message() {
    return { role: "assistant", content: this.#answer, reasoning_content: this.#reasoning || undefined };
  }

  add({ choices: [choice], usage }) {
    this.#reasoning += choice?.delta.reasoning_content ?? "";
    this.#answer += choice?.delta.content ?? "";
    if (choice?.finish_reason === "length") this.#isAtLimit = true;
    if (usage?.completion_tokens > (this.#last?.tokens ?? 0)) {
      this.#last = { tokens: usage.completion_tokens, seconds: performance.now() / 1000 };
      this.#first ??= this.#last;
    }
  }

  end(interruption = "") {
    this.#interruption = interruption;
    this.element.setAttribute("aria-busy", false);
  }

  draw() {
    this.element.querySelector("details").hidden = !this.#reasoning;
    show(this.element.querySelector(".reasoning"), this.#reasoning);
    show(this.element.querySelector(".answer"), this.#answer);
    const figures = [...this.#figures(), this.#isAtLimit && "reached the limit", this.#interruption];
    this.element.querySelector(".figures").textContent = figures.filter(Boolean).join(" · ");
  }

  *#figures() {
    const [first, last] = [this.#first, this.#last];
    if (!last) return;
    yield last.tokens === 1 ? "1 token" : `${last.tokens} tokens`;
    const speed = (last.tokens - first.tokens) / (last.seconds - first.seconds);
    if (Number.isFinite(speed)) yield `${speed.toFixed(1)} tokens/s`;
  }
}
