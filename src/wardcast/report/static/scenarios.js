// Scenarios beside the forecast: all those of one series, or one scenario at every place that it affects.

import { LIKELY, formatStripHeader, renderBedsNeeded, renderHighestForecast, renderLocation, renderRiskStrip, renderShortfall } from "wardcast/cells";
import { plotForecast } from "wardcast/charts";
import { decodeBaseline, decodeScenarios, getGroupKey, loadDetails, selectFutureRows } from "wardcast/data";
import { addNote, createElement, createWarning, fillSection, getElement } from "wardcast/elements";
import { formatCount, formatDate, formatName, formatTitle } from "wardcast/labels";
import { INITIAL_ROW_LIMIT } from "wardcast/locations";
import { data } from "wardcast/source";
import { buildYearColumns, hasYear } from "wardcast/year";

const descriptions = new Map(data.scenario_descriptions);

const describeScenario = ({ name, description }) => description ?? descriptions.get(name);

function renderLikelyPeriods(series, rows) {
  const likely = rows.filter((row) => row.probability > LIKELY);
  if (!likely.length) return rows.some((row) => row.probability !== null) && "None";
  return addNote(createWarning(`${likely.length} of ${rows.length}`), `first ${formatDate(likely[0].date, series)}`);
}

// The columns that compare plans, for entries that are {series, plan}.
function buildPlanColumns(entries) {
  const [{ series: first, plan: firstPlan }] = entries;
  if (first.screen === "year" && hasYear(first)) return buildYearColumns(entries);
  const withRows = (render) => ({ series, plan }) => render(series, selectFutureRows(series, plan.rows));
  return {
    "Highest forecast": withRows(renderHighestForecast),
    "Beds needed": withRows((_, rows) => renderBedsNeeded(rows)),
    "Beds to open": withRows(renderShortfall),
    "Periods likely full": withRows(renderLikelyPeriods),
    [formatStripHeader(first, selectFutureRows(first, firstPlan.rows))]: withRows(renderRiskStrip),
  };
}

export function showSeriesScenarios(series) {
  const scenarios = decodeScenarios(series), entries = [decodeBaseline(series), ...scenarios].map((plan) => ({ series, plan }));
  const renderName = ({ plan }) =>
    plan.name === undefined ? "The forecast" : addNote(formatName(plan.name), [describeScenario(plan), plan.assumption].filter(Boolean).join("; "));
  fillSection("scenarios", { Scenario: renderName, ...buildPlanColumns(entries) }, scenarios.length ? entries : []);
}

// Return the scenarios of the group `locations` by name, each with the series that it affects.
function listGroupScenarios(locations) {
  const published = data.scenario_locations
    .filter(([, job, metric]) => getGroupKey({ job, metric }) === getGroupKey(locations[0]))
    .map(([name, , , affected]) => [name, new Set(affected)])
    .map(([name, affected]) => [name, locations.filter((series) => affected.has(series.location) && !series.is_stale)]);
  const live = locations.filter(({ whatIf }) => whatIf);
  return new Map([[live[0]?.whatIf.name, live], ...published].filter(([, affected]) => affected.length));
}

// Keep the parts if there are too many rows: a scenario is aimed at them, and totals dilute it.
function limitRows(affected) {
  const kept = new Set(affected.toSorted((a, b) => Math.sign(a.parts.length) - Math.sign(b.parts.length)).slice(0, INITIAL_ROW_LIMIT));
  return affected.filter((series) => kept.has(series));
}

// Show the scenario `selectedName`, or else the first, at each of `locations` that it affects.
export async function showGroupScenario(locations, selectedName) {
  const section = getElement("what-if"), select = getElement("scenario"), scenarios = locations.length ? listGroupScenarios(locations) : new Map();
  section.hidden = !scenarios.size;
  if (section.hidden) return;
  const name = scenarios.has(selectedName) ? selectedName : scenarios.keys().next().value;
  select.replaceChildren(...[...scenarios.keys()].map((key) => new Option(formatName(key), key, false, key === name)));
  select.onchange = () => showGroupScenario(locations, select.value);
  const affected = scenarios.get(name), visible = limitRows(affected);
  await loadDetails(visible);
  const findPlan = (series) => decodeScenarios(series).find((plan) => plan.name === name);
  // Another scenario was chosen while the details were loading.
  if (select.value !== name || !visible.every(findPlan)) return;
  const entries = visible.flatMap((series) => [decodeBaseline(series), findPlan(series)].map((plan) => ({ series, plan })));
  const renderName = ({ series, plan }) => (plan.name === undefined ? addNote(renderLocation(series), "The forecast") : createElement("span", {}, formatName(name)));
  fillSection("what-if", { Place: renderName, ...buildPlanColumns(entries) }, entries).forEach((row, i) => row.classList.toggle("variant", i % 2 === 1));
  const leaves = visible.filter(({ parts }) => !parts.length), charted = leaves.length === 1 ? leaves[0] : visible[0];
  const omitted = affected.length > visible.length ? ` The table has ${visible.length} of the ${formatCount(affected.length, "place")} that it affects.` : "";
  section.querySelector(".sentence").textContent = `${describeScenario(findPlan(charted)) ?? formatName(name)}. The chart shows ${formatTitle(charted)}.${omitted}${findPlan(charted) === charted.whatIf ? " The other lists and the table of every place stay as published." : ""}`;
  await plotForecast(section.querySelector(".chart"), charted, [findPlan(charted)]);
}
