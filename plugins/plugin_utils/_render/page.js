"use strict";
const NAMES_SHOWN = 12;
const ROWS_SHOWN = 200;
const names = JSON.parse(document.getElementById("names").textContent);
const form = document.getElementById("filters");
const field = (name) => form.elements[name];
// A click on the heat map means that one host, and not every name that holds its own.
let exactHost = null;
// For each host's number, whether the filter keeps it. Null when it keeps all.
let kept = null;
let keptFor = "null ";

function hostsOf(list, among) {
  const found = [];
  for (const range of list.dataset.list.split(",")) {
    const [first, last = first] = range.split("-").map(Number);
    for (let number = first; number <= last; number += 1) if (!among || among[number]) found.push(names[number]);
  }
  return found;
}

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function fill(list, hosts, most) {
  list.replaceChildren(...hosts.slice(0, most).flatMap((name) => [element("bdi", name), " "]));
  if (hosts.length > most) list.append(Object.assign(element("button", `and ${hosts.length - most} more`), { type: "button" }));
}

function shorten(body) {
  const rows = [...body.querySelectorAll("[data-hosts]:not([hidden])")];
  const most = "whole" in body.dataset ? Infinity : ROWS_SHOWN;
  rows.forEach((row, index) => row.classList.toggle("beyond", index >= most));
  const frame = body.closest(".scroll");
  frame.parentElement.querySelector(".all-rows")?.remove();
  if (rows.length <= most) return;
  const button = Object.assign(element("button", `Show all ${rows.length} rows`), { className: "all-rows" });
  button.addEventListener("click", () => {
    body.dataset.whole = "";
    shorten(body);
  });
  frame.after(button);
}

function filterHosts() {
  const wanted = field("host").value.trim().toLowerCase();
  if (keptFor === `${exactHost} ${wanted}`) return;
  keptFor = `${exactHost} ${wanted}`;
  kept = names.map((name, number) => (exactHost === null ? name.toLowerCase().includes(wanted) : number === exactHost));
  for (const row of document.querySelectorAll("[data-hosts]")) {
    const list = row.querySelector(".hosts");
    const hosts = list && hostsOf(list, kept);
    row.hidden = row.isOfOthers = list ? hosts.length === 0 : !kept[row.dataset.host];
    if (list && !row.hidden) fill(list, hosts, NAMES_SHOWN);
  }
}

// SC-2 includes SC-2(1), and is not SC-28.
function namesControl(controls, text) {
  const after = controls.toLowerCase().split(text).slice(1);
  return after.some((rest) => !(/\d$/.test(text) && /^\d/.test(rest)));
}

function filter() {
  filterHosts();
  const statuses = new FormData(form).getAll("status");
  const text = field("text").value.trim().toLowerCase();
  const holdsText = (parent, selector) => !text || parent.querySelector(selector).textContent.toLowerCase().includes(text);
  let shown = 0;
  for (const group of document.querySelectorAll("#findings details")) {
    const aboutMatches = holdsText(group, ".title") || namesControl(group.querySelector(".mapped").textContent, text);
    const rows = [...group.querySelectorAll("tr")];
    for (const row of rows) {
      const textMatches = aboutMatches || holdsText(row, ".observed");
      row.hidden = row.isOfOthers || !statuses.includes(row.dataset.status) || !textMatches;
    }
    group.hidden =
      rows.every((row) => row.hidden) ||
      !["", group.dataset.check.split(".")[0]].includes(field("area").value) ||
      !(field("severity").value || group.dataset.severity).includes(group.dataset.severity);
    if (!group.hidden) shown += 1;
  }
  document.getElementById("nothing").hidden = shown > 0;
  document.querySelectorAll("[data-long], #findings tbody").forEach(shorten);
}

function showOnly({ host = null, area = 0, text = "" }) {
  exactHost = host;
  field("host").value = names[host] ?? "";
  field("area").selectedIndex = area;
  field("severity").selectedIndex = 0;
  field("text").value = text;
  for (const box of form.querySelectorAll("[name=status]")) box.checked = true;
  filter();
  for (const group of document.querySelectorAll("#findings details")) group.open = !group.hidden;
  form.scrollIntoView();
}

form.addEventListener("input", (event) => {
  if (event.target.name === "host") exactHost = null;
  filter();
});
form.addEventListener("change", filter);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => {
  exactHost = null;
  setTimeout(filter);
});
document.addEventListener("click", (event) => {
  const list = event.target.closest(".hosts button")?.parentElement;
  const cell = event.target.closest("#heat-map td");
  const link = event.target.closest("a[href^='#check-']");
  if (list) fill(list, hostsOf(list, list.closest("[data-hosts]") && kept), Infinity);
  if (cell) {
    const row = cell.parentElement;
    showOnly({ host: Number(row.dataset.host), area: [...row.querySelectorAll("td")].indexOf(cell) + 1 });
  }
  if (link) {
    event.preventDefault();
    showOnly({ text: link.textContent });
  }
});
window.addEventListener("beforeprint", () => {
  for (const group of document.querySelectorAll("details:not([hidden])")) group.open = true;
});
filter();
