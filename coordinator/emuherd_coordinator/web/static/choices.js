// Forms whose choices the page follows. A list loads the page anew. Where the form says "redraw",
// its other controls redraw the page in place, with `refresh` from live.js.

let leaving = false;
let drawing = false;

// One request at a time, and always one more after the last change.
async function redraw(form) {
  leaving = false;
  if (drawing) return;
  drawing = true;
  let shown = null;
  for (let query; !leaving && (query = `?${new URLSearchParams(new FormData(form))}`) !== shown; shown = query) {
    await refresh("[data-redrawn]", query);
  }
  history.replaceState(null, "", shown);
  drawing = false;
}

// Only a number's box is sent, so what it shows is what is predicted. Its slider just sets it.
function keepTogether(control) {
  if (control.dataset.sets) control.form.elements[control.dataset.sets].value = control.value;
  for (const slider of control.form.querySelectorAll("[data-sets]")) {
    if (slider.dataset.sets === control.name && control.value) slider.value = control.value;
  }
}

function load(control) {
  leaving = true;
  sessionStorage.setItem("choosing", control.name);
  control.form.submit();
}

document.addEventListener("input", ({ target }) => {
  if (!target.form?.matches("[data-follow]")) return;
  if (target.matches("select")) return load(target);
  if (target.form.dataset.follow !== "redraw") return;
  keepTogether(target);
  redraw(target.form);
});

document.addEventListener("change", ({ target }) => {
  if (target.form?.dataset.follow === "" && target.matches("input")) load(target);
});

// After Back, a browser may bring the page back as it was left: naming the choice that led away.
addEventListener("pageshow", ({ persisted }) => {
  for (const form of persisted ? document.querySelectorAll("[data-follow]") : []) {
    if (form.dataset.follow !== "redraw") form.reset();
    for (const option of form.querySelectorAll("option")) option.selected = option.defaultSelected;
    if (form.dataset.follow === "redraw") redraw(form);
  }
});

document.getElementsByName(sessionStorage.getItem("choosing") ?? "")[0]?.focus();
sessionStorage.removeItem("choosing");
