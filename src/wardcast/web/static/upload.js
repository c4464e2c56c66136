// The upload screen: show how a file is read, let the user correct that, and forecast it.

import { fillSection, formatError, getElement } from "wardcast/elements";
import { requestJson } from "wardcast/source";

const form = getElement("options"), picker = getElement("file"), dropZone = getElement("drop-zone"), button = getElement("forecast-file");
let file = null, latestRequestId = 0;

// Send the file with the current options. Returns null on an error, or if a later request has begun.
async function sendFile(action, progress) {
  const requestId = ++latestRequestId, options = [...new FormData(form)].filter(([, value]) => value);
  getElement("progress").textContent = progress;
  button.disabled = true;
  const body = new Blob([file], { type: "application/octet-stream" });
  const result = await requestJson(`ui/upload/${action}`, [["filename", file.name], ...options], body).catch((error) => ({ error, isFailed: true }));
  if (requestId !== latestRequestId) return null;
  getElement("progress").textContent = "";
  getElement("error").textContent = result.error ? formatError(result.error) : "";
  button.disabled = Boolean(result.error);
  return result.isFailed ? null : result;
}

function showHeaders(headers) {
  for (const select of form.querySelectorAll("[data-headers]")) {
    const selected = new Set([...select.selectedOptions].map(({ value }) => value));
    select.querySelectorAll(".header").forEach((option) => option.remove());
    select.append(...headers.map((header) => Object.assign(new Option(header, header, false, selected.has(header)), { className: "header" })));
  }
}

async function showPreview() {
  const preview = await sendFile("preview", `Reading ${file.name}…`);
  if (!preview) return;
  getElement("reading").hidden = false;
  getElement("lines").textContent = preview.lines.join("\n") || "It could not be read. Correct the columns, or choose another file.";
  showHeaders(preview.headers);
  fillSection("latest", Object.fromEntries(["What", "Place", "Date", "Value"].map((header, i) => [header, (row) => String(row[i] ?? "")])), preview.rows);
}

function selectFile(selected) {
  if (!selected) return;
  getElement("reading").hidden = true;
  if (selected.size > picker.dataset.maxBytes) {
    getElement("error").textContent = `${selected.name} is too large to upload. Open it with the command: wardcast app FILE`;
    return;
  }
  file = selected;
  form.reset();
  showPreview();
}

picker.onchange = () => selectFile(picker.files[0]);
form.onchange = showPreview;
form.onsubmit = (event) => event.preventDefault();
button.onclick = async () => (await sendFile("forecast", "Forecasting. This can take a minute…")) && location.assign("./");
// A file that is dropped anywhere else would replace the page.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    dropZone.classList.toggle("active", type === "dragover");
    if (type === "drop") selectFile(event.dataTransfer.files[0]);
  });
}
