// Filters, copy buttons and links to findings. The report reads the same without them.
"use strict";

const filters = document.getElementById("filters");

function filter() {
  const kinds = [...filters.querySelectorAll("[aria-pressed=true]")].map((button) => button.value);
  const target = filters.elements.target.value;
  const words = filters.elements.words.value.toLowerCase().split(/\s+/);
  for (const section of document.querySelectorAll("[data-kind]")) {
    for (const finding of section.querySelectorAll(".finding")) {
      const text = finding.textContent.toLowerCase();
      finding.hidden = !(
        (kinds.length === 0 || kinds.includes(section.dataset.kind)) &&
        (target === "" || JSON.parse(finding.dataset.targets).includes(target)) &&
        words.every((word) => text.includes(word))
      );
    }
    section.hidden = !section.querySelector(".finding:not([hidden])");
  }
  document.getElementById("nothing").hidden = !!document.querySelector("[data-kind]:not([hidden])");
}

if (filters) {
  filters.hidden = false;
  filters.addEventListener("input", filter);
  filters.addEventListener("submit", (event) => event.preventDefault());
  for (const button of filters.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") !== "true");
      filter();
    });
  }
}

for (const button of document.querySelectorAll(".command button")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const code = button.previousElementSibling;
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

function openLinkedFinding() {
  document.getElementById(location.hash.slice(1))?.closest(".finding")?.setAttribute("open", "");
}
addEventListener("hashchange", openLinkedFinding);
openLinkedFinding();
