// Save scenarios, add adjustments, and withdraw either. The server asks for the password.

import { groups, toHash } from "wardcast/data";
import { addNote, createElement, fillSection, formatError, getElement } from "wardcast/elements";
import { formatDecimal, formatName, formatSigned } from "wardcast/labels";
import { fillGroupOptions } from "wardcast/overview";
import { getRoute } from "wardcast/page";
import { data, requestJson } from "wardcast/source";
import { readScenario, toQuery } from "wardcast/what_if";

const AUTHOR_KEY = "wardcast author";

// Open the dialog `id`. On submission, post its named fields and `buildBody(fields)` to `path`.
function openDialog(id, { subject, path, buildBody }) {
  const dialog = getElement(id), form = dialog.querySelector("form"), alert = form.querySelector(".alert");
  form.reset();
  alert.textContent = "";
  form.querySelector(".subject").textContent = subject;
  form.elements.author.value = localStorage.getItem(AUTHOR_KEY) ?? "";
  form.querySelector(".cancel").onclick = () => dialog.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    const fields = new FormData(form), author = fields.get("author");
    try {
      await requestJson(`api/v1/${path}`, {}, { name: fields.get("name"), author, reason: fields.get("reason"), ...buildBody(fields) });
    } catch (error) {
      alert.textContent = formatError(error);
      return;
    }
    localStorage.setItem(AUTHOR_KEY, author);
    dialog.close();
    location.hash = toHash({ view: "adjustments" });
    await showEntries();
  };
  dialog.showModal();
}

function buildAdjustment(fields) {
  const [{ job, metric }] = groups.get(fields.get("group")), amount = Number(fields.get("amount")), locations = fields.getAll("locations");
  const change = fields.get("unit") === "factor" ? { factor: (100 + amount) / 100 } : { offset: amount };
  return { job, metric, from: fields.get("from"), until: fields.get("until"), ...change, ...(locations.length && { locations }) };
}

function openAdjustmentDialog() {
  const { group, locations } = getElement("adjustment-dialog").querySelector("form").elements;
  fillGroupOptions(group);
  group.onchange = () => locations.replaceChildren(...groups.get(group.value).map((series) => new Option(series.location_name, series.location)));
  openDialog("adjustment-dialog", { subject: "It changes the published forecast, for everyone.", path: "adjustments", buildBody: buildAdjustment });
  group.onchange();
}

function renderChange({ table, keys }) {
  if (table === "scenarios") {
    const [first] = [...groups.values()].find(([{ job, metric }]) => job === keys.job && metric === (keys.metric ?? metric)) ?? [];
    return first ? createElement("a", { href: toQuery(keys) + toHash({ ...first, view: first.screen, location: null }) }, "Open this what-if") : "";
  }
  const change = keys.factor === undefined ? formatSigned(keys.offset) : `${formatSigned(100 * (keys.factor - 1), (percent) => formatDecimal(percent, 2))}%`;
  return addNote(`${change}, ${keys.from} to ${keys.until}`, `${formatName(keys.metric ?? keys.job)} at ${keys.locations?.join(", ") ?? "every place"}`);
}

function renderState(entry) {
  const isPending = Date.parse(entry.withdrawn_at ?? entry.created_at) > Date.parse(`${data.refresh_started_at}Z`);
  const pending = isPending && "Takes effect at the next refresh";
  if (entry.withdrawn_at) return addNote(`Withdrawn or replaced by ${entry.withdrawn_by}`, [entry.withdrawal_reason, pending].filter(Boolean).join(". "));
  const onclick = () => openDialog("withdrawal-dialog", { subject: entry.name, path: `${entry.table}/withdraw`, buildBody: () => ({ name: entry.name }) });
  return addNote(createElement("button", { onclick, ariaLabel: `Withdraw ${entry.name}` }, "Withdraw…"), pending);
}

async function showEntries() {
  const columns = {
    Name: ({ name, table }) => addNote(name, table === "scenarios" ? "Scenario" : "Adjustment"),
    Change: renderChange,
    Why: (entry) => entry.reason ?? entry.keys.reason,
    Who: (entry) => addNote(entry.author, entry.created_at.slice(0, 10)),
    State: renderState,
  };
  fillSection("saved", columns, (await requestJson("api/v1/saved")).toReversed());
}

// The app for a single file has no workspace in which to save.
if (getElement("saved")) {
  getElement("add-adjustment").onclick = openAdjustmentDialog;
  getElement("what-if-save").onclick = () =>
    openDialog("scenario-dialog", { subject: getElement("what-if-status").textContent, path: "scenarios", buildBody: readScenario });
  addEventListener("routechange", () => getRoute().view === "adjustments" && showEntries());
}
