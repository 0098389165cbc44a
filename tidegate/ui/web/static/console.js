// Every page works without this script. It keeps a page current, previews a mapping, and copies text.

const INTERVAL_MS = 3000;
const TIMEOUT_MS = 10000;

const content = document.getElementById("content");
const toggle = document.getElementById("live");
const editor = () => content.querySelector("form[data-preview]");

let updatedAt = new Date();
let request = null;
let timer = null;

const isField = (node) => node.matches("input, select, textarea");
const isEdited = (node) => node.hasAttribute("data-edited") || (isField(node) && node === document.activeElement);
const holdsEdit = (node) => node.nodeType === Node.ELEMENT_NODE && [node, ...node.querySelectorAll("form, input, select, textarea")].some(isEdited);

/** Two nodes are the same thing only if they have the same name, target or value: never by position alone. */
function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const names = ["id", "data-key", "href", "name", "value"];
  return `${node.nodeName} ${names.map((name) => node.getAttribute(name)).find((value) => value !== null)}`;
}

/**
 * Make `old` look like `fresh`, keeping its nodes, and with them the focus and the scroll.
 * A form that is being edited stays as it is, with its note of what the operator saw. In one that
 * has a preview, only the edited fields do.
 */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[name=_once]") || ((isField(old) || old.matches("form:not([data-preview])")) && holdsEdit(old))) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const chosen = fresh.value;
  const spare = Map.groupBy(old.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  const gone = [...spare.values()].flat();
  gone.filter((node) => !holdsEdit(node)).forEach((node) => node.remove());
  let next = old.firstChild;
  for (const child of children) {
    while (gone.includes(next)) next = next.nextSibling;
    // The others make way for the node that has the focus, because moving it would take that away.
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
  if (old.matches("select")) old.value = chosen;
}

function showStale(reason) {
  const text = reason && `This page is out of date: ${reason}. It shows the state at ${updatedAt.toLocaleTimeString()}.`;
  const banner = document.getElementById("stale");
  if (banner.textContent !== text) banner.textContent = text;
}

function currentAddress() {
  if (!editor()) return location.href;
  const fields = [...new FormData(editor())].filter(([name, value]) => value && !name.startsWith("_"));
  const result = [...new URLSearchParams(location.search)].filter(([name]) => name === "result");
  return `${editor().getAttribute("action")}?${new URLSearchParams([...fields, ...result])}`;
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
  updateIn(INTERVAL_MS);
}

content.addEventListener("input", ({ target }) => {
  target.toggleAttribute("data-edited", true);
  if (target.form?.getAttribute("role") === "search") return;
  // A refusal was about the input as it was.
  content.querySelectorAll(".notice.bad").forEach((notice) => notice.remove());
  const address = new URL(location);
  address.searchParams.delete("result");
  if (toggle) history.replaceState(null, "", address);
  if (!editor() || target.form !== editor()) return;
  history.replaceState(null, "", currentAddress());
  editor().querySelector("[formmethod=post]")?.toggleAttribute("disabled", true);
  updateIn(250);
});

content.querySelector("[method=post] [aria-invalid]")?.focus();

let wasSent = false;
content.addEventListener("submit", ({ submitter }) => {
  wasSent = true;
  submitter?.setAttribute("aria-busy", "true");
  // If the page is still here by then, the operator has stopped the form, or it takes long.
  updateIn(toggle && isLive() ? TIMEOUT_MS : null);
});

// Going Back may bring a page out of the browser's memory, as it was left.
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  if (wasSent || !holdsEdit(content)) location.reload();
  else if (toggle && isLive()) updateIn(0);
});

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
