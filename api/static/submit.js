// The form for a bisection, a rerun or a watch: choosing the repro and the ends, and sending them.

import { call, onSubmit, problem, reveal, showError, valuesOf } from "./client.js";
import { fillIn, forgetExample, isExample, leaveExampleIfEdited } from "./examples.js";
import { packFolder } from "./folder.js";
import { hidePreview, listReleases, showPreview } from "./preview.js";

const byId = (id) => document.getElementById(id);
const form = byId("submit");
const watching = form.dataset.watching === "true";
const rerunOf = form.dataset.rerunOf;
const betweenLocks = () => form.elements.ends?.value === "locks";

// A promise of the file that stands in for the text, if there is one.
let upload = null;

// A browser refuses to send a file that was saved again after it was chosen.
async function readable(file, field) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw problem(field, `${file.name} has changed or is gone. Choose it again.`);
  });
  return file;
}

async function body() {
  const { repro, filename, ...options } = valuesOf(form);
  const data = new FormData();
  const file = await upload;
  if (file) data.set("repro", await readable(file, "repro"));
  else if (byId("f-repro")) options.repro = repro ?? "";
  if (!file && !rerunOf && !repro) throw problem("repro", "Paste a script or a bug report, or choose a file or a folder.");
  for (const input of form.querySelectorAll("[data-lock]")) {
    if (!betweenLocks()) options[input.dataset.lock] = null;
    else if (input.files[0]?.size) data.set(input.dataset.lock, await readable(input.files[0], input.dataset.lock));
    else if (input.files[0]) throw problem(input.dataset.lock, `${input.files[0].name} is empty or gone. Choose another.`);
    else if (!("kept" in input.dataset)) throw problem(input.dataset.lock, "Choose a lock file.");
  }
  if (betweenLocks()) Object.assign(options, { package: null, good: null, bad: null });
  // A file goes by its own name, whose ending tells its form.
  if (!file) options.filename = filename ?? "";
  data.set("options", JSON.stringify({ network: false, ...options, rerun_of: rerunOf }));
  return data;
}

// Leaving a field asks for a preview, which must not move the button that is being pressed.
let released = Promise.resolve();
document.addEventListener("pointerdown", ({ target }) => {
  if (!target.closest("button")) return;
  released = new Promise((done) => {
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => setTimeout(done), { once: true });
  });
});

let latest = 0;
async function preview() {
  const turn = ++latest;
  const text = upload ? "" : (byId("f-repro")?.value ?? "");
  const asked = { watching, locks: betweenLocks(), sizes: isExample() && !betweenLocks(), text };
  const typed = asked.locks ? "" : byId("f-package").value.trim();
  try {
    if (typed) await listReleases(typed);
    if (!upload && !rerunOf && !text.trim()) return hidePreview();
    const found = await call(`/api/v1/previews?watching=${watching}&sizes=${asked.sizes}`, { body: await body() });
    await released;
    if (turn !== latest) return;
    showError(form, null);
    showPreview(found, asked);
    if (!asked.locks) await listReleases(typed || found.package);
  } catch (error) {
    await released;
    if (turn !== latest) return;
    hidePreview();
    showError(form, error, { focus: false });
  }
}

function showEnds() {
  for (const group of form.querySelectorAll("[data-ends]")) group.hidden = (group.dataset.ends === "locks") !== betweenLocks();
}

// So that no option is at work unseen while its section is closed.
function showOptionsInUse() {
  const isSet = (input) => {
    if (input.type === "checkbox") return input.checked !== input.defaultChecked;
    return input.matches("select") ? input.selectedIndex > 0 : input.value.trim();
  };
  const words = (input) => {
    const value = input.type === "checkbox" ? (input.checked ? "on" : "off") : input.value;
    return input.labels[0].textContent.trim() + (input.matches("textarea") ? "" : `: ${value}`);
  };
  const used = [...byId("advanced").querySelectorAll("[name]")].filter(isSet).map(words);
  byId("in-use").textContent = used.map((text) => ` · ${text}`).join("");
}

// `chosen` is a promise of a file and the words for it, or null for the text.
function choose(chosen) {
  const mine = chosen?.then(({ file }) => file) ?? null;
  const say = (words) => upload === mine && byId("chosen").replaceChildren(words);
  upload = mine;
  // The preview tells what went wrong.
  mine?.catch(() => {});
  chosen?.then(({ words }) => say(words), () => say(""));
  if (chosen) forgetExample();
  byId("chosen").textContent = "Reading…";
  byId("chosen").hidden = byId("no-file").hidden = !chosen;
  byId("text").hidden = byId("f-filename").disabled = Boolean(chosen);
  byId("script-path")?.toggleAttribute("hidden", Boolean(chosen));
  // So that the same file can be chosen again once it is mended.
  byId("file").value = byId("folder").value = "";
}

const chooseFile = (file) => choose(Promise.resolve({ file, words: `The file ${file.name}.` }));

byId("file").addEventListener("change", ({ target }) => target.files[0] && chooseFile(target.files[0]));
byId("folder").addEventListener("change", ({ target }) => target.files[0] && choose(packFolder([...target.files], JSON.parse(target.dataset.rules))));
byId("no-file").addEventListener("click", () => (choose(null), preview()));
byId("f-repro")?.addEventListener("paste", () => setTimeout(preview));
byId("f-repro")?.addEventListener("input", () => (leaveExampleIfEdited(), showOptionsInUse()));
form.addEventListener("change", () => (showEnds(), showOptionsInUse(), preview()));

for (const button of document.querySelectorAll("[data-example]")) {
  button.addEventListener("click", () => {
    const hasOwnWork = upload || (!isExample() && byId("f-repro").value.trim());
    if (hasOwnWork && !confirm("Replace what is in the form with the example?")) return;
    form.reset();
    choose(null);
    fillIn(JSON.parse(button.dataset.example));
    showEnds();
    showOptionsInUse();
    preview();
  });
}

document.addEventListener("dragover", (event) => (event.preventDefault(), byId("drop").classList.add("dropping")));
document.addEventListener("dragleave", () => byId("drop").classList.remove("dropping"));
document.addEventListener("drop", (event) => {
  byId("drop").classList.remove("dropping");
  if (!event.dataTransfer.files.length || event.target.matches("[data-lock]")) return;
  event.preventDefault();
  if (event.dataTransfer.files.length > 1 || event.dataTransfer.items[0].webkitGetAsEntry()?.isDirectory) {
    return showError(form, problem("repro", "Only one file can be dropped. Use “Choose a project folder”."));
  }
  chooseFile(event.dataTransfer.files[0]);
  showOptionsInUse();
  preview();
});

onSubmit(form, async () => {
  latest++;
  const made = await call(watching ? "/api/v1/watches" : "/api/v1/bisections", { body: await body() });
  return watching ? "/watches" : `/bisections/${made.id}`;
});

showEnds();
// Going back to the page, a browser fills the fields in again by itself.
addEventListener("pageshow", () => setTimeout(showOptionsInUse));
if (rerunOf) preview();
// A message's link names the field that it is about.
if (location.hash.startsWith("#f-")) reveal(byId(location.hash.slice(1)));
