// Keeps a page current: fetch it again, and swap the [data-live] parts that changed.

const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));
const offline = document.getElementById("offline");
let latest = 0;

function swap(part, fresh) {
  const open = [...part.querySelectorAll("details[id][open]")].map((details) => details.id);
  const focusable = "a, button, summary, [tabindex]";
  const focused = [...part.querySelectorAll(focusable)].indexOf(document.activeElement);
  // The element itself stays, and with it its listeners and its role as a live region.
  part.replaceChildren(...(part.matches("script") ? [fresh.textContent] : fresh.childNodes));
  // A select picks an option of its own while they move in one by one.
  if (part.matches("select")) part.value = part.querySelector("[selected]")?.value ?? "";
  for (const name of ["data-events", "data-poll"]) if (!fresh.hasAttribute(name)) part.removeAttribute(name);
  open.forEach((id) => document.getElementById(id)?.setAttribute("open", ""));
  part.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
}

export async function refresh() {
  const turn = ++latest;
  const response = await fetch(location.href).catch(() => null);
  if (response?.status === 401) return location.reload();
  const html = response?.ok && (await response.text().catch(() => ""));
  offline.hidden = Boolean(response && response.status < 500);
  if (!html || turn !== latest) return;
  const page = new DOMParser().parseFromString(html, "text/html");
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const part = document.getElementById(fresh.id);
    if (!part || part.closest("dialog[open]") || shown.get(fresh.id) === fresh.outerHTML) continue;
    shown.set(fresh.id, fresh.outerHTML);
    swap(part, fresh);
  }
  document.dispatchEvent(new Event("refreshed"));
}

let queue = Promise.resolve();
let waiting = false;
// One at a time, and the last event always gets its own.
function refreshSoon() {
  if (waiting) return;
  waiting = true;
  queue = queue.then(() => ((waiting = false), refresh()));
}

const source = document.querySelector("[data-events]")?.dataset.events;
if (source) {
  const events = new EventSource(source);
  events.onmessage = ({ data }) => {
    if (["done", "cancelled"].includes(JSON.parse(data).state)) events.close();
    refreshSoon();
  };
  events.onerror = refreshSoon;
}
setInterval(() => !document.hidden && (!offline.hidden || document.querySelector("[data-poll]")) && refreshSoon(), 3000);
document.addEventListener("metric", refreshSoon);
