// Calls to the REST API, and forms that show its errors beside their fields.

export async function call(url, { method = "POST", body, headers = {}, asText = false } = {}) {
  const csrf = document.querySelector("meta[name=csrf]").content;
  const response = await fetch(url, { method, body, headers: { "X-CSRF-Token": csrf, ...headers } }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (response.ok && asText) return response.text();
  const answer = await response.json().catch(() => ({}));
  // The same address then shows the login form.
  if (response.status === 401) location.reload();
  if (!response.ok) {
    throw Object.assign(new Error(answer.detail ?? `The server answered ${response.status}.`), { field: answer.field });
  }
  return answer;
}

export const problem = (field, message) => Object.assign(new Error(message), { field });

// A name alone keeps the value that the server has, which the page is never given.
function variable(line) {
  const [name, ...value] = line.split("=");
  if (value.length) return [name.trim(), value.join("=")];
  if (document.getElementById("f-env").defaultValue.split("\n").includes(name)) return [name, null];
  throw problem("env", `${name} has no value. Write NAME=VALUE.`);
}

// An empty field is null, which means the default.
export function valuesOf(form) {
  const values = {};
  for (const input of form.querySelectorAll("[name]")) {
    if ("lines" in input.dataset) {
      const lines = input.type === "checkbox" && !input.checked ? [] : input.value.split("\n");
      values[input.name] = [...(values[input.name] ?? []), ...lines.map((line) => line.trim()).filter(Boolean)];
    } else if (input.type !== "radio") {
      values[input.name] = input.type === "checkbox" ? input.checked : input.value.trim() ? input.value : null;
    }
  }
  if (values.env) values.env = Object.fromEntries(values.env.map(variable));
  return values;
}

export function reveal(input, { focus = true } = {}) {
  input?.closest("details")?.setAttribute("open", "");
  if (focus) input?.focus();
}

export function showError(form, error, { focus = true } = {}) {
  form.querySelectorAll(".error").forEach((place) => place.replaceChildren());
  form.querySelectorAll("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  if (!error) return;
  const input = document.getElementById(`f-${error.field}`);
  const beside = document.getElementById(`e-${error.field}`);
  const place = beside && !beside.closest("[hidden]") ? beside : form.querySelector("[data-other]");
  place.textContent = input && error.message.startsWith(`${error.field}: `) ? error.message.slice(error.field.length + 2) : error.message;
  input?.setAttribute("aria-invalid", "true");
  reveal(input, { focus });
  if (focus) place.scrollIntoView({ block: "nearest" });
}

export function onSubmit(form, send) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = form.querySelector(".primary");
    button.disabled = true;
    try {
      location.assign(await send());
    } catch (error) {
      showError(form, error);
      button.disabled = false;
    }
  });
  // The button stays off while the next page loads, so that a second click starts nothing.
  addEventListener("pageshow", () => (form.querySelector(".primary").disabled = false));
}
