// The detail page of one series.

import { createLink, formatShortfall, renderProbability } from "wardcast/cells";
import { plotForecast, plotPastForecasts } from "wardcast/charts";
import { showComponents } from "wardcast/components";
import {
  allSeries, computeShortfall, decodeForecast, decodeScenarios, findSeries, getGroupKey, groups, isAdjustedRow, listAncestors, listSubtree, toHash,
} from "wardcast/data";
import { showDiagnostics } from "wardcast/diagnostics";
import { addNote, createBold, createElement, fillParagraphs, fillTable, getElement, renderNullable } from "wardcast/elements";
import { formatAmount, formatDate, formatEstimate, formatName, formatProbability, formatShortName, formatTitle } from "wardcast/labels";
import { showLocations } from "wardcast/locations";
import { describeBedPlan, describeCaveats, describeChange, describeForecast, describeKnownAheadDrivers, describeRisk } from "wardcast/narrative";
import { showPeaks } from "wardcast/now";
import { SCREENS } from "wardcast/overview";
import { describeAccuracy } from "wardcast/record";
import { describeAdjustments } from "wardcast/review";
import { showSeriesScenarios } from "wardcast/scenarios";
import { showStaffing } from "wardcast/staffing";
import { describeYear, showPeriods } from "wardcast/year";

// A longer table is collapsed.
const MAX_OPEN_ROWS = 31;

// A scenario's forecast, with its risk and beds below it.
function renderScenarioCell(series, row) {
  const shortfall = computeShortfall(row);
  const notes = [
    row.probability !== null && `${formatProbability(row.probability)} full`,
    row.bedsNeeded !== null && `${formatAmount(row.bedsNeeded)} beds${shortfall ? ` (${formatShortfall(shortfall)})` : ""}`,
  ];
  return addNote(formatEstimate(series, row.median), notes.filter(Boolean).join(", "));
}

export function showForecastTable(series) {
  if (!getElement("numbers-section").open) return;
  const formatValue = (value) => formatEstimate(series, value), discharges = new Map(series.discharges);
  const columns = {
    For: (row) => formatDate(row.date, series),
    Forecast: (row) => addNote(createBold(formatValue(row.median)), isAdjustedRow(row) && `adjusted from ${formatValue(row.unadjusted)}`),
    "50% range": (row) => `${formatValue(row.lower50)} to ${formatValue(row.upper50)}`,
    "95% range": (row) => `${formatValue(row.lower95)} to ${formatValue(row.upper95)}`,
    Capacity: (row) => renderNullable(row.capacity, formatAmount),
    "Chance full": (row) => renderNullable(row.probability, renderProbability),
    "Beds needed": (row) => renderNullable(row.bedsNeeded, formatAmount),
    "Beds to open": (row) => renderNullable(computeShortfall(row), formatShortfall),
    "Discharges needed": (row) => renderNullable(discharges.get(row.step), formatValue),
  };
  for (const { name, rows } of decodeScenarios(series)) columns[`What if: ${formatName(name)}`] = (_, i) => renderScenarioCell(series, rows[i]);
  fillTable(getElement("numbers"), columns, decodeForecast(series));
}

// The requested location stays selected even if the metric has no forecast for it.
function showPickers(keys, locationName) {
  const select = getElement("location");
  getElement("metric").value = getGroupKey(keys);
  select.replaceChildren(...(findSeries(keys) ? [] : [new Option(`${locationName} (no forecast)`, keys.location)]));
  for (const series of groups.get(getGroupKey(keys)) ?? []) select.add(new Option(series.location_name + (series.is_stale ? " (stopped)" : ""), series.location));
  select.value = keys.location;
}

function showMissingSeries(keys, locationName) {
  getElement("title").textContent = `${locationName}: ${formatName(keys.metric ?? "")}`;
  getElement("flag").textContent = `This report has no such forecast for ${locationName}. Choose another place or metric.`;
}

// Show the parts of the page that a what-if changes.
export function showSeriesPlans(series) {
  showSeriesScenarios(series);
  showStaffing("series-staff", series.screen === "year" ? [] : [series]);
  showPeriods(series);
  showForecastTable(series);
  return plotForecast(getElement("forecast"), series, decodeScenarios(series));
}

function showSeries(series) {
  getElement("title").textContent = formatTitle(series);
  getElement("flag").textContent = describeCaveats(series);
  const year = series.screen === "year" ? describeYear(series) : [];
  const outlook = [describeRisk(series), [...describeForecast(series), ...describeKnownAheadDrivers(series)], describeBedPlan(series)];
  fillParagraphs(getElement("summary"), year.length ? year : outlook);
  fillParagraphs(getElement("accuracy"), [describeAccuracy(series), describeAdjustments(series)]);
  fillParagraphs(getElement("change"), [describeChange(series)]);
  const isFlat = Boolean(series.hasUnlisted), parts = isFlat ? series.members : listSubtree(series).slice(1);
  getElement("parts").hidden = !parts.length;
  getElement("past-section").hidden = !series.past;
  getElement("numbers-section").open = series.forecast.length <= MAX_OPEN_ROWS;
  showPeaks(series);
  showDiagnostics(series);
  return Promise.all([
    showLocations(getElement("parts").lastElementChild, parts, SCREENS[series.screen], { isFlat }),
    showComponents(series),
    showSeriesPlans(series),
    series.past && plotPastForecasts(getElement("past"), series),
  ]);
}

// The details of the series that `keys` name must be loaded.
export function showDetailPage(keys) {
  const series = findSeries(keys);
  const locationName = (series ?? allSeries.find(({ location }) => location === keys.location))?.location_name ?? keys.location;
  const links = series ? listAncestors(series).map((total) => createLink(total, formatShortName(total))) : [];
  const href = series ? toHash({ ...keys, view: series.screen, location: null }) : "#";
  getElement("breadcrumbs").replaceChildren(createElement("a", { href }, "Overview"), ...links);
  showPickers(keys, locationName);
  getElement("detail").classList.toggle("missing", !series);
  return series ? showSeries(series) : showMissingSeries(keys, locationName);
}
