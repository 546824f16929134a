// On a phone, a table that is too wide is stacked: each row becomes a block, and each cell is labelled.

const PHONE = matchMedia("(max-width: 52rem)");

function fitTables() {
  for (const table of document.querySelectorAll(".scroll > table")) {
    table.classList.remove("stacked");
    if (!PHONE.matches || table.offsetWidth <= table.parentElement.clientWidth) continue;
    const labels = [...table.tHead.rows[0].cells].map((heading) => heading.textContent.trim());
    for (const row of table.querySelectorAll("tbody tr")) {
      for (const cell of row.cells) cell.dataset.label = cell.textContent.trim() ? labels[cell.cellIndex] : "";
    }
    table.classList.add("stacked");
  }
}

// Both come before the browser paints, so a refreshed table is never seen too wide.
new MutationObserver(fitTables).observe(document.getElementById("main"), { childList: true, subtree: true });
addEventListener("resize", fitTables);
fitTables();
