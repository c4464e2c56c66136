// The overview of a screen: its lists, its most urgent series, and the tables of one job and metric.

import { plotForecast, plotPastForecasts } from "wardcast/charts";
import { findSeries, getGroupKey, groups, loadDetails, parseHash } from "wardcast/data";
import { fillParagraphs, getElement } from "wardcast/elements";
import * as fortnight from "wardcast/fortnight";
import { formatGroupName, toSearchTokens } from "wardcast/labels";
import { INITIAL_ROW_LIMIT, showLocations } from "wardcast/locations";
import * as now from "wardcast/now";
import { showReliability } from "wardcast/reliability";
import * as review from "wardcast/review";
import { showGroupScenario } from "wardcast/scenarios";
import { showStaffing } from "wardcast/staffing";
import * as year from "wardcast/year";

export const SCREENS = { now, fortnight, year, review };

// Return the series whose chart leads the screen `view`, if it has one.
export function findFeatured(view) {
  const link = document.querySelector(`[data-view="${view}"] .featured a`);
  return link ? findSeries(parseHash(link.hash)) : undefined;
}

// The screen for now also has the next day of each daily job.
function isInView(view, { screen, frequency }) {
  return screen === view || view === "review" || (view === "now" && screen === "fortnight" && frequency === "day");
}

// Return the series of the job and metric in `route`, or else of the default one for its view.
export function findGroup(route) {
  const featured = [route.view, "fortnight", "now", "year"].map(findFeatured).filter(Boolean);
  const candidates = [route, ...featured].map((keys) => groups.get(getGroupKey(keys)));
  return [...candidates, ...groups.values()].find((group) => group && isInView(route.view, group[0])) ?? [];
}

export function fillGroupOptions(select, view = "review") {
  const options = [...groups].filter(([, [first]]) => isInView(view, first));
  select.replaceChildren(...options.map(([key, [first]]) => new Option(formatGroupName(first), key)));
}

function filterBySearch(locations) {
  const tokens = toSearchTokens(getElement("search").value);
  return locations.filter((series) => {
    series.searchText ??= toSearchTokens(`${series.location_name} ${series.location}`).join(" ");
    return tokens.every((token) => series.searchText.includes(token));
  });
}

async function showStaff(route) {
  const listVisible = () => filterBySearch(findGroup(route)).slice(0, INITIAL_ROW_LIMIT);
  await loadDetails(listVisible());
  showStaffing("staff", ["now", "fortnight"].includes(route.view) ? listVisible() : []);
}

// Show the parts of the overview that the search changes.
export function showSearchResults(route) {
  const group = findGroup(route), matches = filterBySearch(group);
  const shown = showLocations(getElement("locations"), matches, SCREENS[route.view], { isFlat: matches.length < group.length });
  return shown.then(() => showStaff(route));
}

// Show the parts of the overview that a what-if changes. A what-if of the user's own comes first.
export function showOverviewPlans(route) {
  const group = findGroup(route), featured = findFeatured(route.view), isLive = group.some(({ whatIf }) => whatIf);
  getElement("what-if").classList.toggle("leading", isLive);
  return Promise.all([
    showGroupScenario(route.view === "review" ? [] : group, isLive ? undefined : getElement("scenario").value),
    showStaff(route),
    featured && plotForecast(document.querySelector(`[data-view="${route.view}"] .featured .chart`), featured, featured.whatIf ? [featured.whatIf] : []),
  ]);
}

function showReview(group) {
  const series = group.find((candidate) => candidate.review) ?? group[0];
  fillParagraphs(getElement("review-summary"), [review.describeReview(series)]);
  getElement("review-chart").parentElement.hidden = !series.past;
  return Promise.all([series.past && plotPastForecasts(getElement("review-chart"), series), showReliability(series)]);
}

// Return the series whose details `showOverview` needs.
export const listOverviewSeries = (route) => [findFeatured(route.view), ...findGroup(route).slice(0, INITIAL_ROW_LIMIT)];

export function showOverview(route) {
  const group = findGroup(route);
  getElement("tables").hidden = !group.length;
  if (!group.length) return showGroupScenario([]);
  fillGroupOptions(getElement("group"), route.view);
  getElement("group").value = getGroupKey(group[0]);
  return Promise.all([showSearchResults(route), showOverviewPlans(route), route.view === "review" && showReview(group)]);
}
