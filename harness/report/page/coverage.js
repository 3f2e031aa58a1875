// The list of files and the selected file. Paths and source are inserted only as text nodes, never as HTML.
const data = JSON.parse(document.getElementById("data").textContent);
const buildNameOf = file => data.subjects[file.subject]; // the kernel or libc build that the file belongs to
const filters = document.getElementById("filters");
const panel = document.getElementById("file");
const popover = document.getElementById("checks");
const maxRows = 300;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const linkOf = file => `#${encodeURI(file.path)}@${encodeURI(buildNameOf(file))}`;
const comparators = {
  ran: (a, b) => b.ran - a.ran,
  missed: (a, b) => (b.total - b.ran) - (a.total - a.ran),
  path: (a, b) => (a.path > b.path) - (a.path < b.path),
};

function fileRow(file) {
  const build = data.subjects.length > 1 ? element("small", { className: "muted" }, buildNameOf(file)) : "";
  return element("tr", {},
    element("td", {}, element("a", { href: linkOf(file) }, file.path), build),
    element("td", {}, `${file.ran} of ${file.total}`),
    element("td", {}, `${Math.floor(100 * file.ran / (file.total || 1))}%`));
}

function applyFilters() {
  const { words, order, count } = filters.elements;
  const searchWords = words.value.toLowerCase().split(/\s+/);
  const files = data.files.filter(file => {
    const text = `${file.path} ${buildNameOf(file)}`.toLowerCase();
    return searchWords.every(word => text.includes(word));
  }).sort(comparators[order.value]);

  const sum = field => files.reduce((total, file) => total + file[field], 0);
  document.querySelector("#files tbody").replaceChildren(...files.slice(0, maxRows).map(fileRow));
  count.value = `${files.length} of ${data.files.length} files, ${sum("ran")} of ${sum("total")} lines ran` +
    (files.length > maxRows ? `; the first ${maxRows} are listed` : "");
}

// checksButton takes an entry of data.sets: the number of checks, then indexes into data.checks for the listed ones.
function checksButton([count, ...indexes]) {
  const onclick = () => popover.replaceChildren(
    element("h2", {}, "Checks that ran the line"),
    element("ul", {}, ...indexes.map(index => element("li", {}, data.checks[index]))),
    count > indexes.length ? `and ${count - indexes.length} more` : "");
  return element("button", { onclick, popoverTargetElement: popover }, count === 1 ? "1 check" : `${count} checks`);
}

// classAndLabelOf returns a line's CSS class, followed by the content of its label. set is an index into data.sets, or
// "unknown", or undefined for a line without machine code.
function classAndLabelOf(set) {
  if (set === undefined) return [""];
  if (set === "unknown") return ["unknown", "? unknown"];
  return set ? ["ran", "✓ ran in ", checksButton(data.sets[set])] : ["not-run", "✕ not-run"];
}

function lineRow(number, set, text) {
  const [className, ...state] = classAndLabelOf(set);
  return element("tr", { className },
    element("td", { className: "number" }, number), element("td", { className: "state" }, ...state),
    element("td", { className: "code" }, text));
}

// rangeRows shows a file without its source, as ranges of lines that have the same set of checks. A range may span
// lines that have no machine code.
function rangeRows(checkSetByLine) {
  const ranges = [];
  for (const [line, set] of [...checkSetByLine].sort((a, b) => a[0] - b[0])) {
    if (ranges.at(-1)?.set === set) ranges.at(-1).last = line;
    else ranges.push({ first: line, last: line, set });
  }
  return ranges.map(({ first, last, set }) => lineRow(first === last ? first : `${first}-${last}`, set, ""));
}

function showFile(file) {
  const checkSetByLine = new Map();
  // file.lines is a flat list of pairs: a line number, then the index of its set of checks.
  for (let i = 0; i < file.lines?.length; i += 2) checkSetByLine.set(file.lines[i], file.lines[i + 1]);
  for (const line of file.unknown ?? []) checkSetByLine.set(line, "unknown");

  const table = element("table", { className: "source" });
  const rows = file.text?.replace(/\n$/, "").split("\n")
    .map((text, i) => lineRow(i + 1, checkSetByLine.get(i + 1), text));
  for (const row of rows ?? rangeRows(checkSetByLine)) table.append(row);

  const remark = file.text ? "" : file.lines ? " This page does not have the source." : " coverage.info has the lines.";
  panel.replaceChildren(element("h2", {}, file.path), element("p", { className: "muted" },
    `${buildNameOf(file)}: ${file.ran} of ${file.total} lines ran.${remark}`), table);
  panel.scrollTop = 0;
}

function showLinkedFile() {
  const file = data.files.find(file => linkOf(file) === location.hash) ?? data.files[0];
  if (file) showFile(file);
}

filters.addEventListener("input", applyFilters);
filters.addEventListener("submit", event => event.preventDefault());
addEventListener("hashchange", showLinkedFile);
applyFilters();
showLinkedFile();
