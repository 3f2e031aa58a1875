// The panel that describes one cell of the grid: the result of one check on one target.
// Results are inserted only as text nodes, never as HTML.
const data = JSON.parse(document.getElementById("data").textContent);
const details = document.getElementById("details");

function element(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function section(heading, content) {
  return content ? [element("h3", heading), typeof content === "string" ? element("pre", content) : content] : [];
}

function nameValueTable(rows) {
  const row = ([name, ...value]) => element("tr", element("th", name), element("td", ...value));
  return rows.length ? element("table", ...rows.map(row)) : null;
}

function commandSection(heading, line) {
  const parts = section(heading, line);
  if (line) {
    const [headingNode, commandNode] = parts;
    const copy = element("button", "Copy");
    copy.onclick = async () => {
      getSelection().selectAllChildren(commandNode);
      try {
        await navigator.clipboard.writeText(line);
        copy.textContent = "Copied";
      } catch {
        copy.textContent = "Selected";
      }
    };
    headingNode.append(copy);
  }
  return parts;
}

// factRows lists a cell's facts. If a fact differs on other targets, their values are shown too, to help diagnosis.
function factRows(cell) {
  const otherCells = data.cells.filter(other => other.check === cell.check && other !== cell);
  return (cell.facts ?? []).map(([name, value]) => {
    const targetCountByValue = new Map();
    for (const other of otherCells) {
      const otherValue = other.facts?.find(fact => fact[0] === name)?.[1];
      if (otherValue !== undefined && otherValue !== value)
        targetCountByValue.set(otherValue, (targetCountByValue.get(otherValue) ?? 0) + 1);
    }

    const remark = [...targetCountByValue].slice(0, 3)
      .map(([otherValue, count]) => `${otherValue} on ${count} ${count === 1 ? "target" : "targets"}`).join(", ");
    const ellipsis = targetCountByValue.size > 3 ? ", …" : "";
    return [name, value, remark && element("small", `elsewhere: ${remark}${ellipsis}`)];
  });
}

const inputNames = [
  "kernel", "kernel_compiler", "libc", "libc_compiler", "compiler", "qemu", "runner", "modules", "guest", "packages",
];

function showDetails(cell, outcomeSymbol) {
  const check = data.checks?.[cell.parent ?? cell.check] ?? {};
  const inputs = data.inputs?.[cell.target] ?? {};
  const badge = element("span", outcomeSymbol);
  badge.className = `mark ${cell.outcome}`;

  details.replaceChildren(
    element("h2", cell.check),
    element("p", badge, " ", element("b", cell.outcome), ` on ${cell.target}, ${cell.seconds} s`),
    element("p", check.claim ?? ""),
    element("small", check.source ? `Source: ${check.source} (${check.label})` : ""),
    ...section("Message", cell.message),
    ...section("Backtrace", cell.backtrace),
    ...section("Since the baseline", cell.change),
    ...section("Reproducer", cell.reproducer),
    ...commandSection("Rerun", cell.rerun),
    ...commandSection("Shell", cell.shell),
    ...section("Facts", nameValueTable(factRows(cell))),
    ...section("Console", cell.console === ""
      ? element("p", "The kernel printed nothing during this check.") : cell.console),
    ...section("What ran",
      nameValueTable(inputNames.filter(name => inputs[name]).map(name => [name, String(inputs[name])]))),
  );
  details.scrollTop = 0;
}
