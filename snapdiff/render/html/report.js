"use strict";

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
}

function filter(text) {
  const words = text.toLowerCase().split(" ");
  for (const table of document.querySelectorAll("table.sortable")) {
    const rows = table.tBodies[0].rows;
    let shown = 0;
    for (const row of rows) {
      const name = row.cells[0].textContent.toLowerCase();
      row.hidden = !words.every((word) => name.includes(word));
      shown += !row.hidden;
    }
    const status = table.parentElement.previousElementSibling.querySelector("[role=status]");
    status.textContent = `${text ? `${shown} of ` : ""}${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
  }
}

function moveInTree(event) {
  const summary = event.target;
  if (summary.tagName !== "SUMMARY") return;
  const branch = summary.parentElement;
  const visible = Array.from(event.currentTarget.querySelectorAll("summary")).filter(
    (row) => !row.parentElement.parentElement.closest("details:not([open])"),
  );
  const step = (by) => visible[visible.indexOf(summary) + by]?.focus();
  const moves = {
    ArrowDown: () => step(1),
    ArrowUp: () => step(-1),
    ArrowRight: () => (branch.open ? step(1) : (branch.open = true)),
    ArrowLeft: () => (branch.open ? (branch.open = false) : branch.parentElement.closest("details")?.firstChild.focus()),
  };
  if (event.key in moves) {
    event.preventDefault();
    moves[event.key]();
  }
}

const search = document.getElementById("search");
filter("");
search?.addEventListener("input", () => filter(search.value));
document.getElementById("tree")?.addEventListener("keydown", moveInTree);
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
// In a notebook's frame, a link to a fragment would load the notebook's own address.
for (const link of window.top === window ? [] : document.querySelectorAll("a[href^='#']")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
  });
}
