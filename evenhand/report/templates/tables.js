// Sorting and filtering for long tables. Without this, they are whole and in the report's order.
const NUMBER = /^[+−-]?\d[\d,]*(\.\d+)?/;
const isHeading = (row) => row.classList.contains("group");

// The first figure in a cell, without its interval. In a plot of two models, that of the later one.
function keyOf(cell) {
  const text = (cell.querySelector("br") ? cell.querySelector("br").nextSibling : cell.firstChild)?.textContent.trim() ?? "";
  const figure = cell.tagName === "TD" && NUMBER.exec(text);
  if (figure) return Number(figure[0].replaceAll(",", "").replace("−", "-"));
  return cell.tagName === "TH" || cell.classList.contains("text") || /\p{L}/u.test(text) ? cell.textContent.trim() : null;
}

// Cells with no figure come last in either direction.
function compare(a, b, sign) {
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  if (typeof a === "string" && typeof b === "string") return sign * a.localeCompare(b, undefined, { numeric: true });
  const rank = (key) => (typeof key === "number" ? 0 : key === null ? 2 : 1);
  return rank(a) - rank(b);
}

function sort(table, heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  for (const body of table.tBodies) {
    const keyed = [...body.rows].filter((row) => !isHeading(row)).map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
    body.append(...keyed.sort(([a], [b]) => compare(a, b, sign)).map(([, row]) => row));
  }
}

// Each word of the query may be any part of a name. Case and accents don't matter.
function filter(table, query, status) {
  const plain = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  const words = plain(query).split(/[\s×]+/).filter(Boolean);
  const rows = [...table.tBodies].flatMap((body) => [...body.rows]).filter((row) => !isHeading(row));
  for (const row of rows) {
    const names = plain([...row.querySelectorAll("th, .text, b")].map((cell) => cell.textContent).join(" "));
    row.hidden = !words.every((word) => names.includes(word));
  }
  status.textContent = query ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows` : "";
}

for (const table of document.querySelectorAll("table.long")) {
  for (const heading of table.tHead.querySelectorAll("th")) {
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    button.addEventListener("click", () => sort(table, heading));
    heading.append(button);
  }
  const [line, label, input, status] = ["p", "label", "input", "output"].map((tag) => document.createElement(tag));
  line.className = "filter";
  input.type = "search";
  input.addEventListener("input", () => filter(table, input.value, status));
  label.append("Filter the rows", input);
  line.append(label, status);
  table.parentElement.before(line);
}
