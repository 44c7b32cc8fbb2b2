"use strict";
// The table of Workloads. On screen only one page of rows is in the document, and rows are only ever text.
const PAGE = 50;
const MOST_PRINTED = 2000;
const MENUS = ["action", "namespace", "reason", "rule"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const all = data.rows.map(([name, owner, due, bytes, ...shared]) => {
  const [namespace, action, reason, rule, detail, was, stays] = shared.map((index) => data.texts[index]);
  return { key: `${namespace}/${name}`, owner, due, bytes, namespace, action, reason, rule, detail, was, stays };
});
const body = document.querySelector(".rows tbody");
const headings = document.querySelectorAll(".rows th");
// The controls and the rows are both drawn from this one value. The browser keeps it for Back and for a reload.
let view = { chosen: {}, search: "", sortKey: null, sign: 1, first: 0, ...history.state };
let matching = all;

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

function show(first, most) {
  const rows = matching.slice(first, first + most);
  body.replaceChildren(...rows.map(draw));
  const [from, to, count] = [first + 1, first + rows.length, matching.length].map((n) => n.toLocaleString("en"));
  byId("count").textContent = rows.length ? `${from} to ${to} of ${count}` : "No Workloads to show";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + most >= matching.length;
}

function findRows() {
  const { sortKey: key, sign } = view;
  const words = view.search.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = Object.entries(view.chosen);
  const text = (row) =>
    (row.text ??= [row.key, row.owner, row.action, row.reason, row.rule, row.detail].join(" ").toLowerCase());
  const rows = all.filter(
    (row) => chosen.every(([field, value]) => row[field] === value) && words.every((word) => text(row).includes(word)),
  );
  // A row with no due time or no rule comes last either way.
  return key ? rows.sort((a, b) => !a[key] - !b[key] || sign * (a[key] < b[key] ? -1 : a[key] > b[key] ? 1 : 0)) : rows;
}

function showControls() {
  if (byId("search").value !== view.search) byId("search").value = view.search;
  for (const field of MENUS) {
    const place = [...byId(field).options].findLastIndex((option) => option.value === view.chosen[field]);
    byId(field).selectedIndex = Math.max(place, 0);
  }
  for (const heading of headings) {
    if (heading.dataset.key !== view.sortKey) heading.removeAttribute("aria-sort");
    else heading.setAttribute("aria-sort", view.sign > 0 ? "ascending" : "descending");
  }
  // The filter is also put into words, since paper has no controls and a chart can filter by more than they do.
  const phrases = Object.entries(view.chosen).map(([field, value]) => (value ? `${field} ${value}` : `no ${field}`));
  if (view.search.trim()) phrases.push(`search "${view.search.trim()}"`);
  const [count, total] = [matching.length, all.length].map((n) => n.toLocaleString("en"));
  byId("narrowed").hidden = !phrases.length;
  byId("narrowed").firstChild.textContent = `Only ${count} of ${total}: ${phrases.join(", ")}.`;
}

function update(change) {
  view = { ...view, first: 0, ...change };
  matching = findRows();
  if (view.first >= matching.length) view.first = 0; // The file may have been written anew since the view was kept.
  showControls();
  show(view.first, PAGE);
  history.replaceState(view, "");
}

function jump(change) {
  update(change);
  byId("listing").focus({ preventScroll: true });
  byId("workloads").scrollIntoView();
}

for (const field of MENUS) {
  const menu = byId(field);
  const values = [...new Set(all.map((row) => row[field]))].sort();
  menu.append(...values.map((value) => new Option(value || "No rule", value)));
  menu.addEventListener("change", () => {
    const chosen = { ...view.chosen, [field]: menu.value };
    if (menu.selectedIndex === 0) delete chosen[field];
    if (field === "reason") {
      // These two only narrow the reason that a chart chose.
      delete chosen.was;
      delete chosen.stays;
    }
    update({ chosen });
  });
}
for (const button of document.querySelectorAll(".jump")) {
  button.addEventListener("click", () => jump({ chosen: { ...button.dataset }, search: "" }));
}
for (const heading of headings) {
  const sortKey = heading.dataset.key;
  heading.addEventListener("click", () => update({ sortKey, sign: view.sortKey === sortKey ? -view.sign : 1 }));
}
byId("search").addEventListener("input", () => update({ search: byId("search").value }));
byId("narrowed").lastChild.addEventListener("click", () => jump({ chosen: {}, search: "" }));
byId("previous").addEventListener("click", () => jump({ first: view.first - PAGE }));
byId("next").addEventListener("click", () => jump({ first: view.first + PAGE }));
addEventListener("beforeprint", () => {
  show(0, MOST_PRINTED);
  if (matching.length > MOST_PRINTED) byId("count").append(". No more are printed; kueue-gc report -o csv gives them all.");
});
addEventListener("afterprint", () => show(view.first, PAGE));
byId("browser").hidden = false;
update({ first: view.first });
