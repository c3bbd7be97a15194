"use strict";

const search = document.getElementById("search");
const code = document.getElementById("code");
const severities = [...document.querySelectorAll("#filters input")];

// The sections that the search box filters are those with a counter.
const sections = [...document.querySelectorAll("section output")].map((counter) => {
  const section = counter.closest("section");
  const entries = [...section.querySelectorAll("article, tbody tr")];
  return {
    counter,
    unfold: section.querySelector(".unfold"),
    entries: entries.map((element) => [element, element.textContent.toLowerCase()]),
  };
});

function isChosen({ dataset }) {
  if (!dataset.severity) return true;
  const checked = severities.some((box) => box.checked && box.value === dataset.severity);
  return checked && ["", dataset.code].includes(code.value);
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { counter, unfold, entries } of sections) {
    // A search looks in the folded rows too.
    const folds = words.length === 0 && !unfold?.checked;
    let shown = 0;
    for (const [element, text] of entries) {
      const folded = folds && "folded" in element.dataset;
      element.hidden = folded || !isChosen(element) || !words.every((word) => text.includes(word));
      if (!element.hidden) shown += 1;
    }
    counter.value = entries.length ? `${shown.toLocaleString("en")} of ${entries.length.toLocaleString("en")}` : "";
  }
}

document.addEventListener("input", filter);
document.addEventListener("click", ({ target }) => {
  if (!target.matches("#map button")) return;
  const selects = search.value !== target.textContent;
  search.value = selects ? target.textContent : "";
  filter();
  // The findings are above the map, so filtering them moves the row.
  (selects ? document.getElementById("findings") : target).scrollIntoView({ block: selects ? "start" : "center" });
});
// A browser restores the controls after the script has run, when the reader comes back to the page.
window.addEventListener("pageshow", filter);
filter();
