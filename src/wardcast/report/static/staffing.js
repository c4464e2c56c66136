// The staffing plan as a grid of shifts by days.

import { renderLocation } from "wardcast/cells";
import { addNote, createElement, createWarning, fillSection } from "wardcast/elements";
import { formatAmount, formatClockTime, formatDate, formatName } from "wardcast/labels";

const MAX_DAYS = 7;

const getShiftKey = ({ staffing, shift }) => JSON.stringify([staffing, shift]);

// `published` is the shift in the published plan. It differs from `shift` under a what-if.
function renderShift(shift, published) {
  const { staff_needed: needed, staff_short: shortfall, staff_rostered: rostered } = shift;
  const notes = [
    rostered !== null && `${formatAmount(rostered)} rostered`,
    published && published.staff_needed !== needed && `${formatAmount(published.staff_needed)} without the what-if`,
  ];
  const figure = shortfall ? createWarning(`${formatAmount(needed)} (${formatAmount(shortfall)} short)`) : formatAmount(needed);
  return addNote(figure, notes.filter(Boolean).join("; "));
}

// Return a row for each shift of `series`, in the order of their local starts.
function listShiftRows(series) {
  const formatTime = (instant) => formatClockTime(instant, series.time_zone);
  const rows = [...Map.groupBy(series.whatIf?.shifts ?? series.shifts ?? [], getShiftKey)].map(([key, shifts]) => {
    const [start, end] = [shifts.at(-1).shift_start, shifts.at(-1).shift_end].map(formatTime);
    const published = (series.shifts ?? []).filter((shift) => getShiftKey(shift) === key);
    return { ...shifts[0], series, shifts, published, hours: start === end ? "" : `${start} to ${end}` };
  });
  return rows.sort((a, b) => a.staffing.localeCompare(b.staffing) || a.hours.localeCompare(b.hours));
}

// Show the shifts of `seriesList` in the section `id`.
export function showStaffing(id, seriesList) {
  const rows = seriesList.filter((series) => !series.is_stale).flatMap(listShiftRows);
  const dates = [...new Set(rows.flatMap(({ shifts }) => shifts.map((shift) => shift.target_date)))].sort().slice(0, MAX_DAYS);
  const renderHeader = ({ series, staffing, shift, hours }) => {
    const label = `${formatName(staffing)}${hours ? `, ${shift}` : ""}`;
    return addNote(seriesList.length > 1 ? createElement("span", {}, renderLocation(series), `: ${label}`) : label, hours);
  };
  const dayColumns = dates.map((date) => {
    const findShift = (shifts) => shifts.find((shift) => shift.target_date === date);
    return [formatDate(date), ({ shifts, published }) => findShift(shifts) && renderShift(findShift(shifts), findShift(published))];
  });
  fillSection(id, { Shift: renderHeader, ...Object.fromEntries(dayColumns) }, rows).forEach((row, i) => row.classList.toggle("total", rows[i].series.parts.length > 0));
}
