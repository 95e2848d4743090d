// The server draws everything. This keeps a page live, and adds the theme switch, the search key
// and the chart's cursor. It polls: a stream for each tab would soon take all of the six
// connections that a browser gives one host, and would tie the tab to one replica.
"use strict";

const root = document.documentElement;
const pageEverySeconds = 2;
const patienceMillis = 8000;

// The theme. Where storage is forbidden, the choice lasts for one page.

try {
  root.dataset.theme = localStorage.theme ?? "";
} catch {}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next; // switching back follows the system again
  try {
    localStorage.theme = root.dataset.theme;
  } catch {}
}

// Patching changes only what differs, so what the user has opened, typed or scrolled stays.

const keyOf = (node) => node.id || node.dataset?.key;

function patch(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  if (old.isEqualNode(next)) return;
  // A new value in the URL, as after Back, overrides what was typed.
  if (old.nodeName === "INPUT" && old.defaultValue !== next.defaultValue) old.value = next.defaultValue;
  for (const name of old.getAttributeNames()) if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (!next.dataset.src) patchChildren(old, next); // a panel's content comes from its own request
}

function patchChildren(old, next) {
  const wanted = new Set([...next.children].map(keyOf));
  const keyed = new Map();
  for (const child of [...old.children].filter(keyOf)) {
    if (wanted.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let at = old.firstChild;
  const drop = () => {
    const gone = at;
    at = at.nextSibling;
    gone.remove();
  };
  for (const child of [...next.childNodes]) {
    const twin = keyOf(child) ? keyed.get(keyOf(child)) : at && !keyOf(at) && at;
    if (twin?.nodeName !== child.nodeName) {
      old.insertBefore(child, at);
      continue;
    }
    keyed.delete(keyOf(child));
    while (at !== twin && !keyOf(at)) drop();
    if (at === twin) at = at.nextSibling;
    else old.insertBefore(twin, at);
    patch(twin, child);
  }
  while (at) drop();
}

// keepingPlace gives back the focus and the selection, which a row loses when it moves.
function keepingPlace(change) {
  const focused = document.activeElement;
  const selection = getSelection();
  const ends = [selection.anchorNode, selection.anchorOffset, selection.focusNode, selection.focusOffset];
  const selected = selection.isCollapsed ? "" : selection.toString();
  change();
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
  if (selected && selection.toString() !== selected && ends[0].isConnected && ends[2].isConnected) {
    try {
      selection.setBaseAndExtent(...ends);
    } catch {} // the selected text itself has become shorter
  }
  drawCursor();
}

// Refreshing. The page and each panel have at most one request under way.

const sources = new WeakMap();

async function load(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(patienceMillis) });
  if (!response.headers.has("Usher-Dashboard")) throw new Error("a proxy answered in Usher's place");
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// refresh loads url if it is new or due. An answer to a URL that has since changed is dropped.
async function refresh(element, url, everySeconds, show) {
  const last = sources.get(element);
  if (last?.url === url && performance.now() < last.due) return;
  const source = { url, due: Infinity };
  sources.set(element, source);
  const next = await load(url).catch(() => null);
  if (sources.get(element) !== source) return;
  source.due = performance.now() + 1000 * (next ? everySeconds : pageEverySeconds);
  keepingPlace(() => show(next));
  tick();
}

const pageURL = () => location.pathname + location.search;

function showPage(next) {
  root.classList.toggle("disconnected", !next);
  if (!next) return;
  document.title = next.title;
  patch(document.body, next.body);
}

function tick() {
  if (document.hidden || !document.body.hasAttribute("data-live")) return;
  refresh(document.body, pageURL(), pageEverySeconds, showPage);
  for (const panel of document.querySelectorAll("[data-src]")) {
    refresh(panel, panel.dataset.src, panel.dataset.every, (next) => next && patchChildren(panel, next.body));
  }
}

addEventListener("DOMContentLoaded", () => {
  // A link from another site comes without the cookie, so the sign-in page asks again at once.
  const wait = document.getElementById("signin") ? 0 : 1000 * pageEverySeconds;
  sources.set(document.body, { url: pageURL(), due: performance.now() + wait });
  tick();
  setInterval(tick, 250);
});

// Pickers, pagers and filters change only the query, and keep the focus and the scroll position.

function go(event, search) {
  event.preventDefault();
  history.pushState(null, "", location.pathname + (search === "?" ? "" : search));
  tick();
}

addEventListener("click", (event) => {
  if (event.target.closest("#theme")) switchTheme();
  const link = event.target.closest('a[href^="?"]');
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) go(event, link.search);
});

addEventListener("submit", (event) => {
  if (!event.target.matches(".filters")) return;
  go(event, "?" + new URLSearchParams([...new FormData(event.target)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value)));
});

// The chart's cursor, as a percentage of its width. Each readout shows its value for the nearest point.

let cursor = null;

const placesOf = (plot) => plot.dataset.cursor.split("|").map(parseFloat);

function nearest(places) {
  const distances = places.map((place) => Math.abs(place - (cursor ?? 100)));
  return distances.lastIndexOf(Math.min(...distances));
}

function drawCursor() {
  const plot = document.querySelector(".plot");
  if (!plot) return;
  const places = placesOf(plot);
  const i = nearest(places);
  for (const readout of plot.parentNode.querySelectorAll("[data-values]")) {
    const text = readout.dataset.values.split("|")[i];
    if (readout.textContent !== text) readout.textContent = text;
  }
  for (const name of ["x1", "x2"]) plot.querySelector(".cursor").setAttribute(name, places[i] + "%");
  plot.setAttribute("aria-valuenow", i + 1);
  plot.setAttribute("aria-valuetext", plot.parentNode.querySelector("figcaption").textContent);
}

function point(event) {
  const box = event.target.closest?.(".plot")?.querySelector(".pad").getBoundingClientRect();
  if (!box && cursor === null) return;
  cursor = box ? (100 * (event.clientX - box.left)) / box.width : null;
  drawCursor();
}

addEventListener("pointermove", point);
addEventListener("pointerdown", point);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const search = document.getElementById("search");
  const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity }[event.key];
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
    search.select();
  } else if (steps && event.target.matches(".plot")) {
    event.preventDefault();
    const places = placesOf(event.target);
    cursor = places[Math.max(0, Math.min(places.length - 1, nearest(places) + steps))];
    drawCursor();
  }
});
