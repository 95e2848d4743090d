// Fetches the page again and changes only what differs, so that focus, scrolling and
// selected text survive, and bars glide to their new lengths.
"use strict";

const everyMillis = 2000;
const timeoutMillis = 5000;

function patch(old, next) {
  if (old.nodeName !== next.nodeName) {
    old.replaceWith(next);
  } else if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
  } else if (!old.isEqualNode(next)) {
    for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of next.attributes) old.setAttribute(name, value);
    const have = [...old.childNodes];
    const want = [...next.childNodes];
    want.forEach((child, i) => (i < have.length ? patch(have[i], child) : old.append(child)));
    have.slice(want.length).forEach((child) => child.remove());
  }
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(timeoutMillis) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!next.querySelector("body > header .brand")) throw new Error("a proxy answered in Usher's place");
  document.title = next.title;
  patch(document.body, next.body);
}

async function tick() {
  if (!document.hidden) {
    const failed = await refresh().then(() => false, () => true);
    document.documentElement.classList.toggle("disconnected", failed);
  }
  setTimeout(tick, everyMillis);
}

setTimeout(tick, everyMillis);
