// The app: the report's page, with live what-ifs, saved entries and the state of the service.

import "wardcast/page";
import "wardcast/what_if";
import "wardcast/entries";
import { createElement, getElement } from "wardcast/elements";
import { data, requestJson } from "wardcast/source";

const POLL_INTERVAL_MS = 60000;

// A screen on a wall follows each refresh. A user who is filling in a form is not interrupted.
async function updateServiceState() {
  const unreachable = { snapshot: data.snapshot, alerts: ["The app cannot be reached, so this page may be out of date."] };
  const { snapshot, alerts } = await requestJson("ui/state").catch(() => unreachable);
  if (snapshot !== data.snapshot && !document.querySelector("dialog[open]")) return location.reload();
  if (alerts.join("") === getElement("service-alerts").textContent) return;
  getElement("service-alerts").replaceChildren(...alerts.map((text) => createElement("p", { className: "alert" }, text)));
}

setInterval(updateServiceState, POLL_INTERVAL_MS);
addEventListener("focus", updateServiceState);
