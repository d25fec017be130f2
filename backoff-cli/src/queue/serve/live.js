// Refreshes a page whose <main> has `data-refresh-ms`, and keeps the keyboard's place in it.
"use strict";

const PATIENCE_MS = 30000;

async function refresh() {
  const response = await fetch(location.origin + location.pathname + location.search, {
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [fresh, stale] = [page.querySelector("main"), document.querySelector("main")];
  const focused = stale.contains(document.activeElement) && document.activeElement;
  if (!fresh) throw new Error("this is no page of ours");

  stale.replaceWith(fresh);
  document.title = page.title;
  if (focused) {
    const target = (element) => element.getAttribute("href") ?? element.form?.getAttribute("action");
    const alike = [...fresh.querySelectorAll("a, button")].filter((other) => target(other) === target(focused));
    (alike.find((other) => other.textContent === focused.textContent) ?? alike[0])?.focus({ preventScroll: true });
  }
}

function schedule() {
  const period = Number(document.querySelector("main").dataset.refreshMs);
  if (!period) return;
  setTimeout(async () => {
    // Nobody sees a hidden page, and someone who has selected text is about to copy it.
    document.getElementById("held").hidden = getSelection().isCollapsed;
    if (!document.hidden && getSelection().isCollapsed) {
      const isOnline = await refresh().then(() => true, () => false);
      document.getElementById("offline").hidden = isOnline;
    }
    schedule();
  }, period);
}

schedule();
