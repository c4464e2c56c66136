// Create DOM elements. Strings from the data are inserted as text nodes, never parsed as HTML.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export const createBold = (text) => createElement("b", {}, text);
export const createWarning = (text) => createElement("b", { className: "warning" }, text);
export const addNote = (content, note) => createElement("span", {}, content, note && createElement("small", {}, note));
export const renderNullable = (value, render) => (value == null ? "" : render(value));

// Replace the content of `container` with a paragraph for each non-empty list of nodes in `paragraphs`.
export function fillParagraphs(container, paragraphs) {
  container.replaceChildren(...paragraphs.filter((nodes) => nodes.length).map((nodes) => createElement("p", {}, ...nodes)));
}

// `columns` maps each header to a function from a row to its cell. Empty columns are omitted.
// Returns the <tr> element of each row.
export function fillTable(table, columns, rows) {
  const nonEmpty = Object.entries(columns)
    .map(([header, renderCell]) => ({ header, cells: rows.map(renderCell) }))
    .filter(({ cells }) => cells.some(Boolean));
  table.replaceChildren();
  if (!rows.length) return [];
  table.createTHead().insertRow().append(...nonEmpty.map(({ header }) => createElement("th", { scope: "col" }, header)));
  const body = table.createTBody();
  return rows.map((_, i) => {
    const row = body.insertRow();
    nonEmpty.forEach(({ header, cells }, column) => {
      const cell = row.appendChild(column ? createElement("td", {}, cells[i]) : createElement("th", { scope: "row" }, cells[i]));
      // On a narrow screen, tables.css displays this above the cell.
      cell.dataset.header = header;
    });
    return row;
  });
}

// Fill the table in the section `id`, and hide the section if there are no `rows`.
export function fillSection(id, columns, rows) {
  getElement(id).hidden = !rows.length;
  return fillTable(getElement(id).querySelector("table"), columns, rows);
}

// Describe a failed request, or an invalid input, in one sentence.
export function formatError({ message, hint }) {
  const text = [message, hint].filter(Boolean).join("; ");
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}
