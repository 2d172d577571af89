// The settings dialog, whose fields the browser remembers.

const dialog = document.getElementById("settings");
const form = dialog.querySelector("form");
const fields = form.elements;

/** A browser may forbid storage, and the page then forgets. The key lasts only as long as its tab. */
function storageFor(field) {
  try {
    return field === fields.key ? sessionStorage : localStorage;
  } catch {
    return null;
  }
}

function applyTheme() {
  document.documentElement.dataset.theme = fields.theme.value;
}

for (const field of form.querySelectorAll("[name]")) {
  const name = `wick.${field.name}`;
  field.value = storageFor(field)?.getItem(name) ?? "";
  field.addEventListener("input", () => storageFor(field)?.setItem(name, field.value));
}
fields.theme.addEventListener("input", applyTheme);
applyTheme();

export const open = () => dialog.showModal();
export const onClose = (listener) => dialog.addEventListener("close", listener);
export const key = () => fields.key.value;

export function askForKey() {
  open();
  fields.key.focus();
}

export function systemMessages() {
  return fields.system.value ? [{ role: "system", content: fields.system.value }] : [];
}

/** Only those that are filled in, so that the server's defaults hold for the rest. */
export function requestFields() {
  const all = [fields.temperature, fields.top_p, fields.max_tokens, fields.reasoning_effort];
  const valueOf = (field) => (field.type === "number" ? field.valueAsNumber : field.value);
  return Object.fromEntries(all.filter((field) => field.value).map((field) => [field.name, valueOf(field)]));
}
