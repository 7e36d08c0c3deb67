// Filters, links and buttons. The report reads the same without them.
// The address holds all the state, as #ANCHOR&target=T&dtype=D&kind=K&words=W, so that a link or Back restores it.
"use strict";

const form = document.getElementById("filters");
const FILTERS = ["target", "dtype", "kind", "words"];
const ROWS = ".finding, .fault";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const show = (element, shown) => element.toggleAttribute("hidden", !shown);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const chosen = () => Object.fromEntries(FILTERS.map((name) => [name, form.elements[name].value]));

function address(anchor) {
  const query = new URLSearchParams(Object.entries(chosen()).filter(([, value]) => value));
  return `#${[anchor, query.toString()].filter(Boolean).join("&")}`;
}

// Shows a finding as if it held only the cases of this target and dtype. Says whether there are any.
function narrow(finding, target, dtype) {
  const parts = JSON.parse(finding.dataset.parts);
  const kept = parts.map((part) => (!target || part[0] === target) && (!dtype || part[1] === dtype));
  if (!kept.includes(true)) return false;
  const total = (counts) => counts.reduce((sum, count, index) => sum + kept[index] * count, 0);
  const [, , , symptom, commands] = parts[kept.indexOf(true)];
  finding.querySelector(".size").textContent = counted(total(parts.map((part) => part[2])), finding.dataset.noun);
  finding.querySelector(".symptom").textContent = symptom;
  const list = finding.querySelector(".commands");
  list.replaceChildren(...commands.map(([purpose, line]) => {
    const command = list.firstElementChild.cloneNode(true);
    command.querySelector(".purpose").textContent = purpose;
    command.querySelector("code").textContent = line;
    return command;
  }));
  for (const outcome of all(".outcome", finding)) {
    const count = total(outcome.dataset.counts.split(","));
    outcome.querySelector("b").textContent = count.toLocaleString("en");
    show(outcome, count);
  }
  for (const cell of all(".cell", finding)) show(cell, cell.querySelector(".outcome:not([hidden])"));
  for (const share of all(".share", finding)) show(share, !kept.includes(false));
  for (const each of all("[data-part]", finding)) show(each, kept[each.dataset.part]);
  return true;
}

function visibleText(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  return node.hidden ? "" : [...node.childNodes].map(visibleText).join("");
}

function filter() {
  const { target, dtype, kind, words } = chosen();
  const admits = (listed, value) => !listed || !value || JSON.parse(listed).includes(value);
  for (const each of all("[data-target], [data-dtype]")) {
    const waits = "onRequest" in each.dataset && !dtype;
    show(each, !waits && admits(each.dataset.target, target) && admits(each.dataset.dtype, dtype));
  }
  for (const plot of all(".plot:not([hidden])")) show(plot, plot.querySelector(".series:not([hidden])"));
  for (const cell of all("[data-by-dtype]")) {
    const texts = cell.dataset.byDtype.split(";").map((each) => each.split(":"));
    [, cell.className, cell.textContent] = texts.find(([name]) => name === dtype);
  }
  const wanted = words.toLowerCase().split(/\s+/);
  for (const row of all(ROWS)) {
    const has = row.matches(".fault") ? !row.hidden : narrow(row, target, dtype);
    const text = visibleText(row.querySelector("summary")).toLowerCase();
    const ofKind = !kind || row.closest("[data-kind]").dataset.kind === kind;
    show(row, has && ofKind && wanted.every((word) => text.includes(word)));
  }
  const left = (within) => all(ROWS, within).filter((row) => !row.hidden).length;
  const active = Boolean(target || dtype || kind || words);
  for (const group of all(".group, #timeline")) show(group, left(group));
  for (const group of all(".group")) group.querySelector(".count").textContent = left(group);
  for (const group of all("details.group")) group.open ||= Boolean(kind || words);
  for (const each of all(".unfiltered")) show(each, !active);
  for (const link of all(".anchor")) link.href = address(link.closest(ROWS).id);
  show(document.getElementById("clear"), active);
  const whose = [target, dtype].filter(Boolean).join(" in ");
  say(!active ? "" : `${left(document)} of ${counted(all(ROWS).length, "row")} match.` +
    (whose && ` Everything below is for ${whose}; the text above is for the whole report.`));
}

function say(text) {
  document.getElementById("status").textContent = text;
}

function set(values) {
  for (const name of FILTERS) form.elements[name].value = values.get(name) ?? "";
  for (const select of all("select", form)) select.selectedIndex = Math.max(select.selectedIndex, 0);
  filter();
}

function follow() {
  const values = new URLSearchParams(location.hash.slice(1));
  const anchor = /^#([^&=]*)(&|$)/.exec(location.hash)?.[1];
  const linked = anchor && document.getElementById(anchor);
  set(values);
  const lacking = FILTERS.filter((name) => values.get(name) && !form.elements[name].value);
  if (linked?.closest?.("[hidden]")) {
    set(new Map());
    history.replaceState(null, "", address(anchor));
  }
  if (linked) {
    for (let each = linked; each; each = each.parentElement.closest("details")) each.open = true;
    linked.scrollIntoView();
  }
  const missing = [...lacking.map((name) => values.get(name)), ...(anchor && !linked ? [anchor] : [])];
  if (missing.length) say(`The link names ${missing.join(" and ")}, which this report does not have.`);
}

let typing = false; // one step of Back undoes all the letters
form.addEventListener("input", (event) => {
  const isText = event.target.name === "words";
  history[typing && isText ? "replaceState" : "pushState"](null, "", address(""));
  typing = isText;
  filter();
});
form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("clear").addEventListener("click", () => {
  set(new Map());
  history.pushState(null, "", address(""));
  typing = false;
});

async function copy(button, source) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = label), 1500);
}

function save(name, source) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([source.textContent], { type: "text/x-python" }));
  link.download = name;
  link.click();
}

document.addEventListener("click", ({ target: button }) => {
  const box = button.closest(".command, .bug");
  if (button.dataset.copy) copy(button, box.querySelector(button.dataset.copy));
  if (button.dataset.save) save(box.dataset.file, box.querySelector(button.dataset.save));
});

for (const each of all("#filters, [data-copy], [data-save]")) show(each, true);
addEventListener("popstate", () => {
  typing = false;
  follow();
});
follow();
