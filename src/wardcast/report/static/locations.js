// The table of locations in their hierarchy. Each screen supplies its columns and its footnote.

import { renderLocation } from "wardcast/cells";
import { listAncestors, listCurrentRows, loadDetails } from "wardcast/data";
import { addNote, createElement, fillTable } from "wardcast/elements";
import { formatCount, formatShortName } from "wardcast/labels";
import { NARROW_WIDTH_PX } from "wardcast/plots";

export const INITIAL_ROW_LIMIT = innerWidth < NARROW_WIDTH_PX ? 15 : 50;
const ROW_LIMIT_INCREMENT = 200;
// By container: the locations of the latest call. An earlier call may finish loading after it.
const latestRequests = new WeakMap();

// Show the first `limit` series of `locations`, indented by depth unless `isFlat`.
// `screen.buildColumns` takes the table's entries: {series, rows}, where `rows` are in the future.
export async function showLocations(container, locations, screen, { limit = INITIAL_ROW_LIMIT, isFlat = false } = {}) {
  const visible = locations.slice(0, limit);
  latestRequests.set(container, visible);
  await loadDetails(visible);
  if (latestRequests.get(container) !== visible) return;
  const entries = visible.map((series) => ({ series, rows: listCurrentRows(series) }));
  const table = createElement("table", { className: "locations" });
  const renderName = ({ series }) =>
    addNote(renderLocation(series, isFlat ? series.location_name : formatShortName(series)), series.hasUnlisted && "Also counts places not listed under it");
  fillTable(table, { Place: renderName, ...(entries.length && screen.buildColumns(entries)) }, entries).forEach((row, i) => {
    row.classList.toggle("total", visible[i].parts.length > 0);
    row.style.setProperty("--depth", isFlat ? 0 : listAncestors(visible[i]).length - listAncestors(visible[0]).length);
  });
  const onclick = async () => {
    await showLocations(container, locations, screen, { limit: limit + ROW_LIMIT_INCREMENT, isFlat });
    container.querySelectorAll("tbody a")[limit].focus();
  };
  const message = locations.length ? `The first ${limit} of ${formatCount(locations.length, "place")}. ` : "No place has that name.";
  container.replaceChildren(
    entries.length ? table : "",
    locations.length && locations.length <= limit ? "" : createElement("p", {}, message, locations.length && createElement("button", { onclick }, "Show more")),
    createElement("p", { className: "note" }, entries.length && screen.listNotes(visible).filter(Boolean).join(" ")),
  );
}
