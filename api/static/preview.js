// What the form says of a submission before it is started.

import { call } from "./client.js";

const byId = (id) => document.getElementById(id);
const size = (bytes) => (bytes >= 1e9 ? `${(bytes / 1e9).toFixed(1)} GB` : `${Math.ceil(bytes / 1e6)} MB`);

let listed = "";
export async function listReleases(name) {
  if (name === listed) return;
  const { items } = await call(`/api/v1/packages/${encodeURIComponent(name)}/releases`, { method: "GET" });
  listed = name;
  const options = items.reverse().map((r) => new Option(`${r.uploaded?.slice(0, 10) ?? ""}${r.yanked ? " (yanked)" : ""}`, r.version));
  byId("releases").replaceChildren(...options);
}

function range(found, { watching, locks }) {
  if (watching) return `Watches ${found.package}.`;
  if (locks) return "Looks for the pin at fault between the two locks.";
  if (!found.releases) return `${found.package}: the releases and commits ${found.good ? `from ${found.good} to` : "back from"} ${found.bad}.`;
  if (found.good) return `${found.package}: ${found.releases} releases, from ${found.good} to ${found.bad}.`;
  return `${found.package}: up to ${found.releases} releases, back from ${found.bad}.`;
}

function download({ package: name, requirements, download_bytes: bytes }) {
  const what = [`releases of ${name}`, ...requirements].join(", ");
  return `It will download ${what}${bytes ? `: about ${size(bytes)}` : ""}, plus what they depend on, less what is cached.`;
}

export function hidePreview() {
  byId("preview").hidden = byId("unknown-imports").hidden = true;
}

export function showPreview(found, asked) {
  const installs = asked.sizes ? download(found) : `Also installs: ${found.requirements.join(", ") || "nothing"}.`;
  const lines = [range(found, asked), installs, ...found.notices];
  byId("plan").replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("div"), { textContent })));
  byId("code").querySelector("code").textContent = found.command;
  byId("code").querySelector("pre").textContent = found.code || "The command names no script.";
  // It opens by itself where the code is not what the form already shows.
  if (found.code.trim() !== asked.text.trim()) byId("code").open = true;
  byId("preview").hidden = false;

  const unknown = found.unknown_imports;
  byId("unknown-imports").hidden = !unknown.length;
  byId("unknown-imports").textContent = `No package is known for the import of ${unknown.join(", ")}. Add it here, unless another package brings it.`;
  byId("f-filename").placeholder = found.name;
  if (!asked.locks) byId("f-package").placeholder = found.package;
}
