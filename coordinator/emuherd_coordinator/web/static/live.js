// Pages are drawn on the server. This fetches the same page again, and swaps in the parts that changed.

const FOCUSABLE = "a[href]:not([tabindex='-1']), button, select, [tabindex='0']";
const REFRESH_MS = 2500;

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
    if (fresh && fresh.innerHTML !== part.innerHTML && !inUse(part)) swap(part, fresh);
  }
}

function inUse(part) {
  const selection = getSelection();
  const selecting = !selection.isCollapsed && part.contains(selection.anchorNode);
  return selecting || part.querySelector("select:focus, :active") !== null;
}

// Replace a part's content, and keep the keyboard's focus and each table's scroll position.
function swap(part, fresh) {
  const focused = [...part.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const action = document.activeElement.getAttribute("formaction");
  const scrolled = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
  const controls = [...part.querySelectorAll(FOCUSABLE)];
  // A button is found by what it does, so that Enter never lands on another.
  const same = action ? controls.find((control) => control.getAttribute("formaction") === action) : controls[focused];
  if (focused >= 0) same?.focus({ preventScroll: true });
}

async function keepLive() {
  if (!document.hidden) await refresh("[data-live]", location.href);
  setTimeout(keepLive, REFRESH_MS);
}

// Redraw while a slider moves: one request at a time, and always one more after its last move.
let drawing = false;
async function slide(form) {
  if (drawing) return;
  drawing = true;
  let shown = null;
  for (let query; (query = `?${new URLSearchParams(new FormData(form))}`) !== shown; shown = query) {
    await refresh("[data-redrawn]", query);
  }
  for (const output of form.querySelectorAll("output")) {
    document.getElementById(output.htmlFor.value).ariaValueText = output.value;
  }
  history.replaceState(null, "", shown);
  drawing = false;
}

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-follow]")) return;
  if (target.type === "range") return slide(target.form);
  sessionStorage.setItem("choosing", target.name);
  target.form.submit();
});

// A button loads the page again. The keyboard goes on from the sentence that says what it did.
document.querySelector("[data-answer]")?.focus();
document.getElementsByName(sessionStorage.getItem("choosing") ?? "")[0]?.focus();
sessionStorage.removeItem("choosing");
if (document.querySelector("[data-live]")) setTimeout(keepLive, REFRESH_MS);
