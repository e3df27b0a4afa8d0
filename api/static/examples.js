// An example fills the form. What it filled in belongs to its script, and goes when the user brings their own.

const field = (name) => document.getElementById(`f-${name}`);
const linesOf = (text) => new Set(text.split("\n").filter((line) => line.trim()));

// Its script, and the values of the fields that the user has not touched since.
let script = null;
let filled = {};

export const isExample = () => field("repro")?.value === script;

export function fillIn(example) {
  for (const [name, value] of Object.entries(example)) field(name).value = value;
  ({ repro: script, ...filled } = example);
}

export function forgetExample() {
  for (const name of Object.keys(filled)) {
    if (field(name).matches("select")) field(name).selectedIndex = 0;
    else field(name).value = "";
  }
  filled = {};
}

// A few changed lines are still the example, and need its releases.
export function leaveExampleIfEdited() {
  const [own, now] = [script ?? "", field("repro").value].map(linesOf);
  if (2 * [...own].filter((line) => now.has(line)).length < own.size) forgetExample();
}

document.addEventListener("input", ({ target }) => delete filled[target.name]);
