// Every page works without this script. It keeps a page current, previews a mapping, and copies text.

const INTERVAL_MS = 3000;
const TIMEOUT_MS = 10000;

const content = document.getElementById("content");
const toggle = document.getElementById("live");
const editor = () => content.querySelector("form[data-preview]");

let updatedAt = new Date();
let request = null;
let timer = null;

/** Make `old` look like `fresh`, keeping its nodes, and with them the focus, scroll and typed text. */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const kindOf = (node) => `${node.nodeName}#${node.dataset?.key ?? node.getAttribute?.("id")}`;
  const spare = new Map();
  for (const child of old.childNodes) {
    if (!spare.has(kindOf(child))) spare.set(kindOf(child), []);
    spare.get(kindOf(child)).push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(kindOf(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  children.forEach((child, place) => {
    // Text makes way for an element that stays, because moving the element would take its focus.
    const isInTheWay = (node) => node !== child && node?.nodeType === Node.TEXT_NODE;
    while (child.parentNode === old && isInTheWay(old.childNodes[place])) old.childNodes[place].remove();
    if (old.childNodes[place] !== child) old.insertBefore(child, old.childNodes[place] ?? null);
  });
}

function showStale(reason) {
  const text = reason && `This page is out of date: ${reason}. It shows the state at ${updatedAt.toLocaleTimeString()}.`;
  const banner = document.getElementById("stale");
  if (banner.textContent !== text) banner.textContent = text;
}

function currentAddress() {
  if (!editor()) return location.href;
  const fields = [...new FormData(editor())].filter(([, value]) => value);
  return `${editor().getAttribute("action")}?${new URLSearchParams(fields)}`;
}

async function update() {
  const own = (request = new AbortController());
  const timeout = setTimeout(() => own.abort(), TIMEOUT_MS);
  try {
    const response = await fetch(currentAddress(), { headers: { "X-Live-Update": "1" }, signal: own.signal });
    if (response.redirected) return location.assign(response.url);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (own !== request) return;
    if (response.ok) {
      morph(content, page.getElementById("content"));
      updatedAt = new Date();
    }
    showStale(response.ok ? "" : (page.querySelector(".banner.bad")?.textContent ?? `status ${response.status}`));
  } catch {
    if (own !== request) return;
    showStale("Tidegate does not answer");
  } finally {
    clearTimeout(timeout);
  }
  if (isLive() && !document.hidden) updateIn(INTERVAL_MS);
}

/** Drop the update that is planned or under way, and plan another unless `delay` is null. */
function updateIn(delay) {
  clearTimeout(timer);
  request?.abort();
  request = null;
  if (delay !== null) timer = setTimeout(update, delay);
}

const isLive = () => toggle.getAttribute("aria-pressed") === "true";

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    toggle.setAttribute("aria-pressed", !isLive());
    updateIn(isLive() ? 0 : null);
    showStale(isLive() ? "" : "live updates are off");
  });
  document.addEventListener("visibilitychange", () => isLive() && !document.hidden && updateIn(0));
  content.addEventListener("input", (event) => {
    if (event.target.form !== editor()) return;
    history.replaceState(null, "", currentAddress());
    updateIn(250);
  });
  content.addEventListener("submit", () => updateIn(null));
  updateIn(INTERVAL_MS);
}

// The clipboard is there only over HTTPS or on loopback. Elsewhere the text is left selected.
content.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.previousElementSibling;
  getSelection().selectAllChildren(text);
  await navigator.clipboard?.writeText(text.textContent);
  target.textContent = navigator.clipboard ? "Copied" : "Selected";
});

// A link from `tidegate console` has its token after the #, which no server or log sees.
function fillToken() {
  const field = document.getElementById("token");
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!field || !given) return;
  history.replaceState(null, "", location.pathname + location.search);
  field.value = given;
}
fillToken();
addEventListener("hashchange", fillToken);
