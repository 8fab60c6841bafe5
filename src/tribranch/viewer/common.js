"use strict";
// Everything from a run or a task reaches the page as a text node. Nothing here parses HTML.
const embedded = JSON.parse(document.getElementById("data").textContent);
const main = document.getElementById("main");
const PAGE_ROWS = 200;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(3)) if (child || child === 0) node.append(child);
  return node;
}
const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const s = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (...text) => h("p", { class: "quiet" }, text);
const card = (...children) => h("div", { class: "card" }, children);
const pre = (text, kind = false) => h("pre", { class: kind, tabindex: 0 }, text);
const table = (headings, rows) => h("table", {}, h("tr", {}, headings.map((text) => h("th", {}, text))), rows);
const row = (...cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)));
const figure = (title, value, note) => card(quiet(title), h("div", { class: "figure" }, value), quiet(note));

async function get(path) {
  const body = await (await fetch(path)).json();
  if (body.error) throw new Error(body.error);
  return body;
}

document.getElementById("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  dataset.theme = (dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark" ? "light" : "dark";
});
