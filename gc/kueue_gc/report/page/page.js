"use strict";
// The table of Workloads. Only one page of rows is ever in the document, and only ever as text.
const PAGE = 50;
const FIELDS = ["action", "namespace", "reason", "rule"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const all = data.rows.map(([name, owner, due, bytes, ...shared]) => {
  const [namespace, action, reason, rule, detail] = shared.map((index) => data.texts[index]);
  return { key: `${namespace}/${name}`, owner, due, bytes, namespace, action, reason, rule, detail };
});
const body = document.querySelector(".rows tbody");
const headings = document.querySelectorAll(".rows th");
let matching = all;
let first = 0;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function size(bytes) {
  return bytes >= 1e6 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e3).toFixed(1)} kB`;
}

function draw(row) {
  const name = element("td", "");
  name.append(element("b", row.key, "name"), element("span", [row.owner, row.detail].filter(Boolean).join(": "), "soft"));
  const action = element("td", "");
  action.append(element("span", row.action, row.action.includes("delete") ? "pill goes" : "pill"));
  const due = row.due ? row.due.slice(0, 16).replace("T", " ") : "";
  const line = element("tr", "");
  line.append(name, action, ...[row.reason, row.rule, due, size(row.bytes)].map((text) => element("td", text)));
  return line;
}

function show(start) {
  first = start;
  const rows = matching.slice(first, first + PAGE);
  body.replaceChildren(...rows.map(draw));
  const [from, to, count] = [first + 1, first + rows.length, matching.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = rows.length ? `${from} to ${to} of ${count}` : "No Workloads to show";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= matching.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = FIELDS.filter((field) => byId(field).selectedIndex > 0).map((field) => [field, byId(field).value]);
  const text = (row) =>
    (row.text ??= [row.key, row.owner, row.action, row.reason, row.rule, row.detail].join(" ").toLowerCase());
  matching = all.filter(
    (row) => chosen.every(([field, value]) => row[field] === value) && words.every((word) => text(row).includes(word)),
  );
  show(0);
}

function sort(heading) {
  const key = heading.dataset.key;
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headings.forEach((each) => each.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  // A row with no due time or no rule comes last either way.
  all.sort((a, b) => !a[key] - !b[key] || sign * (a[key] < b[key] ? -1 : a[key] > b[key] ? 1 : 0));
  filter();
}

function turn(pages) {
  show(first + pages * PAGE);
  byId("workloads").scrollIntoView();
}

for (const field of FIELDS) {
  const values = [...new Set(all.map((row) => row[field]))].sort();
  byId(field).append(...values.map((value) => new Option(value || "No rule", value)));
  byId(field).addEventListener("change", filter);
}
for (const button of document.querySelectorAll("button[data-field]")) {
  button.addEventListener("click", () => {
    FIELDS.forEach((field) => (byId(field).selectedIndex = 0));
    byId("search").value = "";
    byId(button.dataset.field).value = button.dataset.value;
    filter();
    byId("workloads").scrollIntoView();
  });
}
headings.forEach((heading) => heading.addEventListener("click", () => sort(heading)));
byId("search").addEventListener("input", filter);
byId("previous").addEventListener("click", () => turn(-1));
byId("next").addEventListener("click", () => turn(1));
byId("browser").hidden = false;
show(0);
