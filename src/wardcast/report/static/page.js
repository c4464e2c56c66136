// Routing: the URL's hash selects a screen's overview or one series.

import { DAY_MS, HOUR_MS, allSeries, findSeries, groups, loadDetails, parseHash, toHash } from "wardcast/data";
import { showDiagnostics } from "wardcast/diagnostics";
import { formatError, getElement } from "wardcast/elements";
import { formatCount } from "wardcast/labels";
import { fillGroupOptions, listOverviewSeries, showOverview, showOverviewPlans, showSearchResults } from "wardcast/overview";
import { showDetailPage, showForecastTable, showSeriesPlans } from "wardcast/series";
import { data } from "wardcast/source";

const OVERVIEW_TITLE = document.title;
// In CSS pixels. It fits A4 and Letter, with room for the table below.
const PRINT_CHART_SIZE = { width: 700, height: 200 };
// The ages from which the page warns that it is old: with an hourly job, and without one.
const OLD_HOURS = 13, OLD_DAYS = 3;
const tabs = [...getElement("tabs").querySelectorAll("a")];
// The overview's focused element and scroll offset, restored on return.
let overviewState = null;

// Return the requested view, job, metric and location. With one series, the default is its page.
export function getRoute() {
  const route = parseHash(location.hash), isKnown = tabs.some(({ hash }) => parseHash(hash).view === route.view);
  if (route.location === null && !isKnown && allSeries.length === 1) Object.assign(route, parseHash(toHash(allSeries[0])));
  const defaultView = getElement("tabs").dataset.default;
  return { ...route, view: route.location !== null ? (findSeries(route)?.screen ?? defaultView) : isKnown ? route.view : defaultView };
}

// Redraw what a what-if changes.
export function showPlans() {
  const route = getRoute(), series = findSeries(route);
  if (route.location === null) return showOverviewPlans(route);
  return series?.forecast && showSeriesPlans(series);
}

async function renderRoute() {
  const route = getRoute(), { hash } = location, isDetail = route.location !== null;
  await loadDetails(isDetail ? [findSeries(route)] : listOverviewSeries(route));
  if (hash !== location.hash) return;
  getElement("overview").hidden = isDetail;
  getElement("detail").hidden = !isDetail;
  getElement("navigation").hidden = allSeries.length === 1 && Boolean(findSeries(route));
  document.querySelectorAll("[data-view]").forEach((part) => (part.hidden = part.dataset.view !== route.view));
  tabs.forEach((tab) => (tab.ariaCurrent = parseHash(tab.hash).view === route.view ? "page" : null));
  const drawn = isDetail ? showDetailPage(route) : showOverview(route);
  const tab = route.view !== getElement("tabs").dataset.default && tabs.find(({ ariaCurrent }) => ariaCurrent).textContent;
  document.title = [isDetail ? getElement("title").textContent : tab, OVERVIEW_TITLE].filter(Boolean).join(" · ");
  dispatchEvent(new Event("routechange"));
  return { drawn };
}

async function waitUntilDrawn(rendering) {
  document.body.ariaBusy = "true";
  await (await rendering)?.drawn;
  document.body.ariaBusy = "false";
}

// Focus moves to the new page, unless a picker or tab has it: the user may be stepping through them.
async function handleHashChange() {
  const focused = document.activeElement, wasDetail = getElement("overview").hidden;
  if (!wasDetail) overviewState = { focused, scrollY };
  const rendering = renderRoute();
  waitUntilDrawn(rendering);
  if (!(await rendering)) return;
  const isDetail = getRoute().location !== null;
  if (focused.matches(isDetail === wasDetail ? "select, #tabs a" : "#tabs a")) return;
  if (isDetail) {
    getElement("title").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else if (wasDetail) {
    await (await rendering).drawn;
    // A link in a table has been replaced by an equal one.
    const previous = overviewState?.focused, twin = [...getElement("tables").querySelectorAll("a")].find(({ href }) => href === previous?.href);
    (previous?.isConnected ? previous : twin)?.focus({ preventScroll: true });
    scrollTo(0, overviewState?.scrollY ?? 0);
  }
}

// Plotly does not resize a chart for printing.
function resizeCharts(layout) {
  document.querySelectorAll(".chart.js-plotly-plot:not(.small)").forEach((chart) => chart.checkVisibility() && Plotly.relayout(chart, layout));
}

// An emailed copy may be opened, and a screen left on, long after the last refresh.
function showAge() {
  const hours = Math.floor((Date.now() - Date.parse(data.as_of_time)) / HOUR_MS), days = Math.floor((Date.now() - Date.parse(data.as_of)) / DAY_MS);
  const oldHours = hours >= OLD_HOURS ? `This report describes a time that is ${formatCount(hours, "hour")} past.` : "";
  getElement("age").textContent = days >= OLD_DAYS ? `This report describes a day that is ${formatCount(days, "day")} past.` : oldHours;
}

function createToggleHandler(show) {
  return () => findSeries(getRoute())?.forecast && show(findSeries(getRoute()));
}

const navigateTo = (keys) => (location.hash = toHash(keys));
const getSelectedGroup = ({ value }) => groups.get(value)[0];

document.querySelectorAll(".static").forEach((fallback) => fallback.remove());
document.querySelectorAll(".scripted").forEach((part) => (part.hidden = false));
fillGroupOptions(getElement("metric"));
getElement("group").onchange = ({ target }) => navigateTo({ ...getSelectedGroup(target), view: getRoute().view, location: null });
getElement("search").oninput = () => showSearchResults(getRoute());
getElement("metric").onchange = ({ target }) => navigateTo({ ...getSelectedGroup(target), location: getRoute().location });
getElement("location").onchange = ({ target }) => navigateTo({ ...getRoute(), view: null, location: target.value });
getElement("diagnostics").ontoggle = createToggleHandler(showDiagnostics);
getElement("numbers-section").ontoggle = createToggleHandler(showForecastTable);
getElement("print").onclick = () => print();
history.scrollRestoration = "manual";
addEventListener("hashchange", handleHashChange);
addEventListener("beforeprint", () => resizeCharts({ ...PRINT_CHART_SIZE, "font.size": 10 }));
addEventListener("afterprint", () => resizeCharts({ width: null, height: null, autosize: true, "font.size": 12 }));
addEventListener("unhandledrejection", ({ reason }) => (getElement("page-error").textContent = `Part of this page is not up to date. ${formatError(reason)}`));

showAge();
setInterval(showAge, HOUR_MS / 6);
waitUntilDrawn(renderRoute());
