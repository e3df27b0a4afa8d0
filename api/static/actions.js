// What buttons do, as their data attributes say.

import { call, onSubmit, reveal, showError, valuesOf } from "./client.js";
import { refresh } from "./live.js";

const JSON_BODY = { "Content-Type": "application/json" };
let toastTimer;

function toast(text) {
  const place = document.getElementById("toast");
  place.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => place.replaceChildren(), 6000);
}

async function copy(url) {
  const text = await call(url, { method: "GET", asText: true });
  // Browsers offer the clipboard only over HTTPS and on localhost.
  if (!navigator.clipboard) return location.assign(url);
  await navigator.clipboard.writeText(text);
  toast("Copied.");
}

// What the form of a dialog held when it was opened.
let opened = {};

function open(dialog) {
  const form = dialog.querySelector("form");
  form.reset();
  showError(form, null);
  opened = valuesOf(form);
  dialog.showModal();
}

// A message's advice names a field and may propose a value. False unless that field is in a dialog of this page.
function follow({ pathname, search, hash }) {
  const input = pathname === location.pathname && hash ? document.getElementById(hash.slice(1)) : null;
  if (!input?.closest("dialog")) return false;
  open(input.closest("dialog"));
  const proposed = new URLSearchParams(search).get(input.name);
  if (proposed && input.type === "checkbox") input.checked = proposed !== "off";
  else if (proposed) input.value = proposed;
  reveal(input);
  return true;
}

document.addEventListener("click", async (event) => {
  const [button, advice] = [event.target.closest("button"), event.target.closest("a.advice")];
  if (advice && follow(advice)) event.preventDefault();
  const data = button?.dataset ?? {};
  if ("close" in data) button.closest("dialog").close();
  if (data.open) open(document.getElementById(data.open));
  if (!(data.post || data.copy) || (data.confirm && !confirm(data.confirm))) return;
  button.disabled = true;
  try {
    if (data.copy) return await copy(data.copy).finally(() => (button.disabled = false));
    const answer = await call(data.post, { method: data.method, body: data.body, headers: JSON_BODY });
    // It stays off while the next page loads.
    if (data.then) return location.assign(data.then.replace("{id}", answer.id));
    if (data.says) toast(data.says);
    await refresh();
  } catch (error) {
    toast(error.message);
  }
  button.disabled = false;
});

for (const form of document.querySelectorAll("form[data-action]")) {
  onSubmit(form, async () => {
    const { action, method, then } = form.dataset;
    // A field that was left alone may be out of date, and would undo what was changed elsewhere meanwhile.
    const isSent = ([name, value]) => !("onlyChanges" in form.dataset) || JSON.stringify(value) !== JSON.stringify(opened[name]);
    const body = JSON.stringify(Object.fromEntries(Object.entries(valuesOf(form)).filter(isSent)));
    const answer = await call(action, { method, body, headers: JSON_BODY });
    return then.replace("{id}", answer.id);
  });
}

if (follow(location)) history.replaceState(null, "", location.pathname);
