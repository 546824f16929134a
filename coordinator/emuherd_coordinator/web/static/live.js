// Pages are drawn on the server. This fetches the same page again, and swaps in the parts that changed.

const FOCUSABLE = "a[href]:not([tabindex='-1']), button, select, [tabindex='0']";
const REFRESH_MS = 2500;
// Each part as the server drew it, before any script adapted it.
const served = new WeakMap([...document.querySelectorAll("[data-live]")].map((part) => [part, part.innerHTML]));

async function refresh(parts, address) {
  let page = null;
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(15000) });
    if (response.ok) page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The notice below says that the page is out of date.
  }
  document.getElementById("stale").hidden = page !== null;
  for (const part of page ? document.querySelectorAll(parts) : []) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== served.get(part) && !inUse(part)) swap(part, fresh);
  }
}

// A redrawn part must match its form, so it never waits.
function inUse(part) {
  if (part.matches("[data-redrawn]")) return false;
  const selection = getSelection();
  const selecting = !selection.isCollapsed && part.contains(selection.anchorNode);
  return selecting || part.querySelector("select:focus, :active") !== null;
}

// Replace a part's content, and keep the keyboard's focus and each table's scroll position.
function swap(part, fresh) {
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const action = document.activeElement.getAttribute("formaction");
  const scrolled = [...part.querySelectorAll(".scroll")].map((table) => [table.scrollLeft, table.scrollTop]);
  served.set(part, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((table, index) => scrolled[index] && table.scrollTo(...scrolled[index]));
  const controls = [...part.querySelectorAll(FOCUSABLE)];
  // A button is found by what it does, so that Enter never lands on another.
  const same = action ? controls.find((control) => control.getAttribute("formaction") === action) : controls[focused];
  if (focused >= 0) same?.focus({ preventScroll: true });
}

async function keepLive() {
  if (!document.hidden) await refresh("[data-live]", location.href);
  setTimeout(keepLive, REFRESH_MS);
}

// A button loads the page again. The keyboard goes on from the sentence that says what it did.
document.querySelector("[data-answer]")?.focus();
if (document.querySelector("[data-live]")) setTimeout(keepLive, REFRESH_MS);
