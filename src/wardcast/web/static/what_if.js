// The what-if controls. Their state is the URL's query, so a link reopens it and navigation keeps it.

import { allSeries, findSeries, getGroupKey, groups, toInstant } from "wardcast/data";
import { formatError, getElement } from "wardcast/elements";
import { formatCount, formatDecimal, formatName, formatSigned } from "wardcast/labels";
import { findGroup } from "wardcast/overview";
import { getRoute, showPlans } from "wardcast/page";
import { data, requestJson } from "wardcast/source";

const NAME = "Your what-if";
const formatShare = (fraction) => `${formatDecimal(100 * fraction, 1)}%`;
// By scenario key: the value that changes nothing, and how to display another.
const SLIDERS = {
  admissions: { neutral: 1, format: (value) => formatSigned(value - 1, formatShare) },
  stay: { neutral: 0, format: (value) => formatSigned(value, (days) => formatCount(days, "day")) },
  capacity: { neutral: 0, format: (value) => formatSigned(value, (beds) => formatCount(beds, "bed")) },
  growth: { neutral: 0, format: (value) => `${formatSigned(value, formatShare)} a year`, isYearly: true },
  ramp_days: { neutral: 0, format: (value) => formatCount(value, "day"), isYearly: true },
};
const DATE_KEYS = ["from", "until"];
const form = getElement("what-if-form"), statusLine = getElement("what-if-status");
// The request whose result is shown, and whether one is in progress.
let shownRequest = "null", isEvaluating = false;

function findCurrentGroup() {
  const route = getRoute();
  if (route.location !== null) return findSeries(route) ? groups.get(getGroupKey(route)) : [];
  return ["review", "adjustments"].includes(route.view) ? [] : findGroup(route);
}

// Return the URL's what-if. It belongs to one job, and is empty on the pages of another.
function readQuery() {
  const query = new URLSearchParams(location.search);
  return query.get("job") === findCurrentGroup()[0]?.job ? query : new URLSearchParams();
}

// Return the keys of the current what-if as a scenario, or null if it changes nothing.
export function readScenario() {
  const query = readQuery(), present = (keys) => keys.filter((key) => query.get(key));
  if (!present(["admissions", "stay", "capacity", "growth"]).length) return null;
  return Object.fromEntries([
    ...present(["job", "metric", ...DATE_KEYS]).map((key) => [key, query.get(key)]),
    // The server reports a value that is not a number.
    ...present(Object.keys(SLIDERS)).map((key) => [key, Number.isFinite(Number(query.get(key))) ? Number(query.get(key)) : query.get(key)]),
    ...present(["locations"]).map((key) => [key, query.getAll(key)]),
  ]);
}

// Return the query that reopens the scenario with `keys`.
export function toQuery(keys) {
  return `?${new URLSearchParams(Object.entries(keys).flatMap(([key, value]) => [value].flat().map((item) => [key, item])))}`;
}

function showSliders(query, screen) {
  for (const [key, { neutral, format, isYearly }] of Object.entries(SLIDERS)) {
    const input = form.elements[key], value = Number(query.get(key) ?? neutral), text = value === neutral ? "no change" : format(value);
    // A link can have a value beyond the slider's range.
    Object.assign(input, { min: Math.min(input.min, value), max: Math.max(input.max, value), value, ariaValueText: text });
    input.parentElement.querySelector("output").value = text;
    input.parentElement.hidden = Boolean(isYearly) && screen !== "year" && value === neutral;
  }
}

function showControls() {
  const group = findCurrentGroup(), query = readQuery(), selected = new Set(query.getAll("locations"));
  getElement("controls").hidden = !group.length;
  showSliders(query, group[0]?.screen);
  for (const key of DATE_KEYS) form.elements[key].value = query.get(key) ?? "";
  const current = group.filter((series) => !series.is_stale);
  form.elements.locations.replaceChildren(...current.map((series) => new Option(series.location_name, series.location, false, selected.has(series.location))));
}

function handleInput({ target }) {
  const query = readQuery(), [series] = findCurrentGroup(), { name } = target;
  query.set("job", series.job);
  // A metric with beds is the occupancy that the scenario changes.
  if (series.status !== null) query.set("metric", series.metric);
  query.delete(name);
  const values = name === "locations" ? [...target.selectedOptions].map(({ value }) => value) : [target.value];
  for (const value of values) if (value !== "" && Number(value) !== SLIDERS[name]?.neutral) query.append(name, value);
  history.replaceState(null, "", `?${query}${location.hash}`);
  showSliders(query, series.screen);
  updateWhatIf();
}

// Attach `result`, the response for the series that `keys` name, to each series that it affects.
function attachResult(keys, result) {
  const groupByLocation = (rows) => Map.groupBy(rows, (row) => row.location);
  const [shifts, periods, establishments] = [result.shifts, result.periods, result.establishments].map(groupByLocation);
  for (const [location, rows] of groupByLocation(result.rows)) {
    const series = findSeries({ ...keys, location });
    if (!series) continue;
    series.whatIf = {
      name: NAME,
      description: result.description,
      assumption: rows.find(({ assumption }) => assumption)?.assumption,
      rows: rows.map((row) => ({
        date: row.target_time ? toInstant(row.target_time) : row.target_date,
        median: row.median,
        bedsNeeded: row.beds_needed,
        capacity: row.capacity,
        probability: row.probability_full,
      })),
      shifts: shifts.get(location) ?? [],
      periods: periods.get(location) ?? [],
      establishments: establishments.get(location) ?? [],
    };
  }
}

function buildRequest() {
  const scenario = readScenario(), { location, view } = getRoute();
  const parameters = { snapshot: data.snapshot, metric: findCurrentGroup()[0]?.metric, has_periods: view === "year" };
  return scenario && { scenario, parameters: location === null ? parameters : { ...parameters, location } };
}

function describeResult({ parameters }, result) {
  if (!result.rows.length) return `${result.description}. It does not change ${parameters.location ?? formatName(parameters.metric)}.`;
  const shownCount = new Set(result.rows.map((row) => row.location)).size;
  const isPartial = !parameters.location && shownCount < result.affected_count;
  return `${result.description}.${isPartial ? ` The overview has ${shownCount} of the ${formatCount(result.affected_count, "place")} that it affects; each one's page has its own.` : ""}`;
}

// One request runs at a time, and the next one takes the controls' latest state.
async function updateWhatIf() {
  if (isEvaluating) return;
  isEvaluating = true;
  form.ariaBusy = "true";
  try {
    for (let request = buildRequest(); JSON.stringify(request) !== shownRequest; request = buildRequest()) {
      shownRequest = JSON.stringify(request);
      const result = request && (await requestJson("ui/what-if", request.parameters, request.scenario).catch((error) => ({ error })));
      allSeries.forEach((series) => delete series.whatIf);
      if (result?.rows) attachResult({ job: request.scenario.job, metric: request.parameters.metric }, result);
      statusLine.textContent = !result ? "" : result.error ? formatError(result.error) : describeResult(request, result);
      statusLine.className = result?.error ? "alert" : "";
      if (getElement("what-if-save")) getElement("what-if-save").disabled = !result?.rows;
      await showPlans();
    }
  } finally {
    isEvaluating = false;
    form.ariaBusy = "false";
  }
}

function refreshControls() {
  showControls();
  updateWhatIf();
}

form.oninput = handleInput;
form.onsubmit = (event) => event.preventDefault();
getElement("what-if-reset").onclick = () => {
  history.replaceState(null, "", location.pathname + location.hash);
  refreshControls();
};
if (getElement("what-if-save")) getElement("what-if-save").disabled = true;
getElement("controls").open = matchMedia("(min-width: 1240px)").matches || location.search !== "";
addEventListener("routechange", refreshControls);
