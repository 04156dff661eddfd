"use strict";

const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

function sortBy(heading) {
  const column = heading.cellIndex;
  const body = heading.closest("table").tBodies[0];
  const current = heading.getAttribute("aria-sort");
  const descends = current ? current === "ascending" : column > 0;
  const keyed = Array.from(body.rows, (row) => {
    const cell = row.cells[column];
    return [column ? Number(cell.dataset.value) : cell.textContent.toLowerCase(), row];
  });
  keyed.sort(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0) * (descends ? -1 : 1));
  body.append(...keyed.map(([, row]) => row));
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descends ? "descending" : "ascending");
  heading.closest(".scroll").scrollTop = 0;
}

function filter(text) {
  const words = text.toLowerCase().split(" ");
  for (const listing of all(".listing")) {
    const rows = listing.querySelector("tbody").rows;
    let shown = 0;
    for (const row of rows) {
      const name = row.cells[0].textContent.toLowerCase();
      row.hidden = !words.every((word) => name.includes(word));
      shown += !row.hidden;
    }
    const count = `${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
    listing.querySelector("[role=status]").textContent = text ? `${shown} of ${count} with "${text}"` : count;
    listing.querySelector(".scroll").scrollTop = 0;
  }
}

function setUpTables() {
  const search = document.getElementById("search");
  if (!search) return;
  filter(search.value);
  search.addEventListener("input", () => filter(search.value));
  for (const button of all("th button")) button.addEventListener("click", () => sortBy(button.parentElement));
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    }
  });
}

function moveInTree(event) {
  const row = event.target;
  if (!row.matches(".row") || event.altKey || event.metaKey) return; // those keys are the browser's Back and Forward
  const branchOf = (one) => (one.tagName === "SUMMARY" ? one.parentElement : null);
  const containerOf = (one) => (branchOf(one) ?? one).parentElement;
  const branch = branchOf(row);
  const visible = all(".row[tabindex]", event.currentTarget).filter(
    (one) => !containerOf(one).closest("details:not([open])"),
  );
  const step = (by) => visible[visible.indexOf(row) + by]?.focus();
  const moves = {
    ArrowDown: () => step(1),
    ArrowUp: () => step(-1),
    ArrowRight: () => branch && (branch.open ? step(1) : (branch.open = true)),
    ArrowLeft: () => (branch?.open ? (branch.open = false) : containerOf(row).closest("details")?.firstChild.focus()),
    Home: () => visible[0].focus(),
    End: () => visible.at(-1).focus(),
  };
  if (event.key in moves) {
    event.preventDefault();
    moves[event.key]();
  }
}

function setUpTree() {
  const tree = document.getElementById("tree");
  tree?.addEventListener("keydown", moveInTree);
  // The tree is one stop for the Tab key: the row that was last in focus.
  tree?.addEventListener("focusin", (event) => {
    tree.querySelector("[tabindex='0']").tabIndex = -1;
    event.target.tabIndex = 0;
  });
}

function enlarge(figure) {
  const dialog = document.getElementById("enlarged");
  dialog.className = figure.closest("article").className;
  dialog.querySelector("figure").replaceChildren(figure.querySelector("svg").cloneNode(true));
  dialog.showModal();
  (dialog.querySelector(".cut") ?? dialog.querySelector(".leaked"))?.scrollIntoView({ block: "center", inline: "center" });
}

function setUpGraphs() {
  for (const button of all(".enlarge")) {
    const figure = button.nextElementSibling;
    for (const target of [button, figure]) target.addEventListener("click", () => enlarge(figure));
  }
}

function switchTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

// Nothing can be opened on paper.
function setUpPrinting() {
  let closed = [];
  addEventListener("beforeprint", () => (closed = all("article details:not([open])")).forEach((part) => (part.open = true)));
  addEventListener("afterprint", () => closed.forEach((part) => (part.open = false)));
}

// In a notebook's frame, a link to a fragment would load the notebook's own address.
function setUpLinksInFrame() {
  for (const link of all("a[href^='#']")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
    });
  }
}

setUpTables();
setUpTree();
setUpGraphs();
setUpPrinting();
document.getElementById("theme").addEventListener("click", switchTheme);
if (window.top !== window) setUpLinksInFrame();
