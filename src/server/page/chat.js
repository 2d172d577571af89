// The conversation, and the controls around it.

import { listChatModels, streamChat } from "./api.js";
import { element } from "./markdown.js";
import { Reply } from "./reply.js";
import * as settings from "./settings.js";

const byId = (id) => document.getElementById(id);
const [model, message, turns, scroller] = ["model", "message", "turns", "scroller"].map(byId);

let history = [];
/** The controller of the reply that is being written, if one is. */
let running = null;

function report(error) {
  byId("error").textContent = error.status === 401 ? "Enter this server's API key in the settings." : error.message;
}

async function loadModels() {
  const names = await listChatModels(settings.key());
  model.replaceChildren(...names.map((name) => new Option(name, name, false, name === model.value)));
  byId("error").textContent = "";
}

function setRunning(controller) {
  running = controller;
  byId("send").hidden = controller !== null;
  byId("stop").hidden = controller === null;
}

/** Follows the text as it grows, unless the reader has scrolled up. */
function draw(reply) {
  const nearPixels = 40;
  const follows = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < nearPixels;
  reply.draw();
  if (follows) scroller.scrollTop = scroller.scrollHeight;
}

async function receive(reply, messages, signal) {
  const fields = { model: model.value, messages, ...settings.requestFields() };
  let frame = 0;
  try {
    for await (const chunk of streamChat(fields, settings.key(), signal)) {
      reply.add(chunk);
      cancelAnimationFrame(frame);
      frame = requestAnimationFrame(() => draw(reply));
    }
    reply.end();
  } catch (error) {
    reply.end(signal.aborted ? "stopped" : "failed");
    if (!signal.aborted) report(error);
  }
  draw(reply);
}

async function ask(text) {
  const question = { role: "user", content: text };
  const bubble = element("article", [text], { className: "question", dir: "auto" });
  const reply = new Reply();
  byId("error").textContent = "";
  turns.append(bubble, reply.element);
  scroller.scrollTop = scroller.scrollHeight;

  setRunning(new AbortController());
  await receive(reply, [...settings.systemMessages(), ...history, question], running.signal);
  setRunning(null);

  const wasCleared = !bubble.isConnected;
  if (wasCleared) return;
  if (reply.isLost) {
    bubble.remove();
    reply.element.remove();
    message.value = [text, message.value].filter(Boolean).join("\n");
  } else {
    history.push(question, reply.message);
  }
}

async function copyCode(button) {
  const code = button.closest(".code").querySelector("code");
  // Plain HTTP from another machine has no clipboard, so the code is left selected.
  getSelection().selectAllChildren(code);
  await navigator.clipboard?.writeText(code.textContent);
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = message.value;
  if (running || !text.trim()) return;
  message.value = "";
  message.focus();
  ask(text);
});

message.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  byId("composer").requestSubmit();
});

byId("stop").addEventListener("click", () => {
  running.abort();
  message.focus();
});

byId("clear").addEventListener("click", () => {
  running?.abort();
  history = [];
  turns.replaceChildren();
  byId("error").textContent = "";
  message.focus();
});

turns.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copyCode(target).catch(report);
});

byId("open-settings").addEventListener("click", settings.open);
settings.onClose(() => loadModels().catch(report));

loadModels().catch((error) => {
  report(error);
  if (error.status === 401) settings.askForKey();
});
