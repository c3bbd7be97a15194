"use strict";

const search = document.getElementById("search");
const code = document.getElementById("code");
const severities = [...document.querySelectorAll("#filters input")];

function indexed(selector) {
  return [...document.querySelectorAll(selector)].map((element) => [element, element.textContent.toLowerCase()]);
}

const rows = indexed("#map tbody tr");
const findings = indexed("article");

function show(entries, counterId, wanted) {
  const words = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const [element, text] of entries) {
    element.hidden = !(wanted(element) && words.every((word) => text.includes(word)));
    if (!element.hidden) shown += 1;
  }
  const counter = document.getElementById(counterId);
  if (counter) counter.value = `${shown.toLocaleString("en")} of ${entries.length.toLocaleString("en")}`;
}

function filter() {
  const checked = severities.filter((box) => box.checked).map((box) => box.value);
  show(rows, "rows-shown", () => true);
  show(findings, "findings-shown", ({ dataset }) => {
    return checked.includes(dataset.severity) && ["", dataset.code].includes(code.value);
  });
}

document.addEventListener("input", filter);
document.addEventListener("click", ({ target }) => {
  if (!target.matches("#map button")) return;
  search.value = search.value === target.textContent ? "" : target.textContent;
  filter();
});
filter();
