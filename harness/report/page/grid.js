// Selection, filters and keyboard navigation for the grid of results. The grid is a single tab stop, and the arrow keys
// move within it. data, details and showDetails come from details.js.
const grid = document.getElementById("grid");
const filters = document.getElementById("filters");
const rows = [...grid.querySelectorAll("tr.check")];
const columnHeaders = [...document.getElementById("targets").cells];
// groupHeaders has each release and architecture header, with the target columns that it spans.
const groupHeaders = [...grid.tHead.rows].slice(0, 2).flatMap(row => {
  let nextColumn = 0;
  return [...row.querySelectorAll("th")]
    .map(th => ({ th, columns: columnHeaders.slice(nextColumn, nextColumn += th.colSpan) }));
});
const resultOf = node => data.cells[node.dataset.cell];
const fragmentOf = cell => `#${encodeURI(cell.check)}@${encodeURI(cell.target)}`;
const tdAtIndex = index => grid.querySelector(`[data-cell="${index}"]`);
const visibleCellsOf = row => row.hidden ? [] : [...row.querySelectorAll("td[data-cell]:not([hidden])")];
const needsAttention = td => !td.matches(":is(.pass, .unproven):not(.changed)");
let selected = null; // the <td> that the details panel describes

function select(td) {
  for (const th of grid.querySelectorAll(".current")) th.classList.remove("current");
  selected?.removeAttribute("aria-selected");
  selected?.removeAttribute("tabindex");

  selected = td;
  if (!td) return details.replaceChildren(element("p", "No check matches the filters."));
  td.tabIndex = 0;
  td.setAttribute("aria-selected", "true");
  for (const th of [td.parentNode.cells[0], columnHeaders[td.cellIndex - 1]]) th.classList.add("current");
  showDetails(resultOf(td), td.textContent);
}

function goTo(td) {
  if (!td) return;
  if (td.hidden || td.parentNode.hidden) {
    filters.reset();
    applyFilters();
  }

  select(td);
  td.focus({ preventScroll: true });
  td.scrollIntoView({ block: "nearest", inline: "nearest" });
  history.replaceState(null, "", fragmentOf(resultOf(td)));
}

const searchTextByRow = new Map(rows.map(row => {
  const facts = visibleCellsOf(row).flatMap(td => resultOf(td).facts ?? [])
    .map(fact => fact.join("=").replaceAll('"', ""));
  return [row, [row.cells[0].textContent, row.cells[0].title, ...new Set(facts)].join("\n").toLowerCase()];
}));

function applyFilters() {
  const { show, words, targets, count } = filters.elements;
  const matchesWords = (text, field) => field.value.toLowerCase().split(/\s+/).every(word => text.includes(word));
  const matchesOutcome = td => !show.value || td.classList.contains(show.value);

  for (const th of columnHeaders) th.hidden = !matchesWords(th.title.toLowerCase(), targets);
  for (const { th, columns } of groupHeaders) {
    const visibleCount = columns.filter(column => !column.hidden).length;
    th.hidden = visibleCount === 0;
    th.colSpan = visibleCount;
  }

  for (const row of rows) {
    columnHeaders.forEach((th, i) => row.cells[i + 1].toggleAttribute("hidden", th.hidden));
    row.hidden = false;
    row.hidden = !matchesWords(searchTextByRow.get(row), words) || !visibleCellsOf(row).some(matchesOutcome);
  }
  for (const body of grid.tBodies) body.hidden = !body.querySelector("tr.check:not([hidden])");

  count.value = `${rows.filter(row => !row.hidden).length} of ${rows.length} checks, ` +
    `${columnHeaders.filter(th => !th.hidden).length} of ${columnHeaders.length} targets`;

  const shownCells = rows.flatMap(visibleCellsOf).filter(matchesOutcome);
  if (!shownCells.includes(selected)) {
    const first = kind => shownCells.find(td => td.matches(kind));
    select(first(".fail") ?? first(".error") ?? first(".changed") ?? shownCells[0]);
  }
}

// cellInColumn returns the cell that is some steps below the selected one, or above it if steps is negative. It skips
// blank cells.
function cellInColumn(steps) {
  const column = rows.filter(row => !row.hidden).map(row => row.cells[selected.cellIndex])
    .filter(td => td.dataset.cell);
  return column[Math.max(0, Math.min(column.length - 1, column.indexOf(selected) + steps))];
}

function cellInRow(step) {
  const row = visibleCellsOf(selected.parentNode);
  return row[row.indexOf(selected) + step];
}

function nextNeedingAttention(step) {
  const candidates = rows.flatMap(visibleCellsOf).filter(td => td === selected || needsAttention(td));
  return candidates.at((candidates.indexOf(selected) + step) % candidates.length);
}

const cellForKey = new Map(Object.entries({
  ArrowLeft: () => cellInRow(-1), ArrowRight: () => cellInRow(1),
  ArrowUp: () => cellInColumn(-1), ArrowDown: () => cellInColumn(1),
  PageUp: () => cellInColumn(-20), PageDown: () => cellInColumn(20),
  Home: () => visibleCellsOf(selected.parentNode).at(0), End: () => visibleCellsOf(selected.parentNode).at(-1),
}));

document.addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { key, target } = event;
  const isTyping = target.matches("[type=search]");

  if (key === "/" && !isTyping) filters.elements.words.focus();
  else if (!selected) return;
  else if (target === selected && cellForKey.has(key)) goTo(cellForKey.get(key)());
  else if (target === selected && key === "Enter") details.focus();
  else if ((key === "n" || key === "p") && !isTyping) goTo(nextNeedingAttention(key === "n" ? 1 : -1));
  else if (key === "Escape" && details.contains(target) || key === "Enter" && filters.contains(target)) goTo(selected);
  else return;
  event.preventDefault();
});
document.addEventListener("click", event => {
  const link = event.target.closest("[data-cell]");
  if (!link) return;

  event.preventDefault();
  const popover = link.closest("[popover]");
  popover?.hidePopover();
  if (popover) filters.scrollIntoView();
  goTo(tdAtIndex(link.dataset.cell));
});
filters.addEventListener("input", applyFilters);
filters.addEventListener("submit", event => event.preventDefault());

const goToLinkedCell = () => goTo(tdAtIndex(data.cells.findIndex(cell => fragmentOf(cell) === location.hash)));
addEventListener("hashchange", goToLinkedCell);
applyFilters();
goToLinkedCell();
