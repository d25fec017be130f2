// Keeps a page up to date, and says when it cannot. `Refresh` in page.rs sets the attributes of #view.
"use strict";

const PATIENCE_MS = 30000;
// A tap's click comes a moment after the finger lifts.
const CLICK_MS = 400;

const view = () => document.getElementById("view");
let servedHtml = view().outerHTML;
let wasDown = "outage" in view().dataset;
let pressedUntil = 0;

// An element that is replaced between a press and its release gets no click.
for (const name of ["pointerdown", "keydown"]) {
  addEventListener(name, () => (pressedUntil = Date.now() + PATIENCE_MS), true);
}
for (const name of ["pointerup", "pointercancel", "keyup", "contextmenu"]) {
  addEventListener(name, () => (pressedUntil = Date.now() + CLICK_MS), true);
}
addEventListener("blur", () => (pressedUntil = 0));

function tell(text, kind = "") {
  Object.assign(document.getElementById("news"), { textContent: text, className: kind, hidden: !text });
}

// What the reader would lose to a refresh, if anything.
function workInHand() {
  const isEdited = (field) => field.type === "text" && field.value !== field.defaultValue;
  if (!getSelection().isCollapsed) return "text is selected";
  if ([...view().querySelectorAll("input")].some(isEdited)) return "a field is edited";
}

// Shows a fresh page, and keeps the keyboard's place in it.
function show(page) {
  const [fresh, stale] = [page.getElementById("view"), view()];
  document.querySelector("footer").replaceWith(page.querySelector("footer"));
  if (fresh.outerHTML === servedHtml) return;
  servedHtml = fresh.outerHTML;
  document.title = page.title;

  const focused = stale.contains(document.activeElement) && document.activeElement;
  const choice = stale.querySelector("select")?.value;
  stale.replaceWith(fresh);
  if (choice) fresh.querySelectorAll("select").forEach((select) => (select.value = choice));
  if (!focused) return;
  const target = (element) => element.href ?? (element.name || element.formAction + element.form?.getAttribute("action"));
  const alike = [...fresh.querySelectorAll("a, button, input, select")].filter((other) => target(other) === target(focused));
  (alike.find((other) => other.textContent === focused.textContent) ?? alike[0])?.focus({ preventScroll: true });
}

async function refresh() {
  const { pulse } = view().dataset;
  const url = pulse && !wasDown ? pulse : location.origin + location.pathname + location.search;
  const response = await fetch(url, { headers: { accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 204) return tell("");
  if (response.status === 401) return tell("The token has changed, so this page is out of date. Reload it.", "bad");

  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("view");
  const isDown = "outage" in fresh.dataset;
  if (isDown && !("outage" in view().dataset)) {
    wasDown = true;
    const [heading, cause] = ["h1", "p"].map((part) => fresh.querySelector(part).textContent);
    return tell(`${heading}, so this page is out of date: ${cause}`, "bad");
  }
  if (workInHand()) return tell(`This page does not refresh while ${workInHand()}.`);
  if (Date.now() < pressedUntil) return;
  show(page);
  tell(wasDown && !isDown ? "The connection is back, and this page is up to date." : "", "good");
  wasDown = isDown;
}

function schedule() {
  const period = Number(view().dataset.refreshMs);
  if (!period) return;
  setTimeout(async () => {
    if (!document.hidden) {
      await refresh().catch(() => {
        wasDown = true;
        tell("The server does not answer, so this page is out of date.", "bad");
      });
    }
    schedule();
  }, period);
}

schedule();
