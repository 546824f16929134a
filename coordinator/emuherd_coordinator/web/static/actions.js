// Buttons act once, those with data-confirm ask first, and their answers go when they are old.

const ANSWER_MS = 15000;

// A double click's second half may land on the next page, where another button has taken the place.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.form?.method === "post") event.preventDefault();
});

// While the server hasn't answered, the page is still there to be pressed again.
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  const question = event.submitter?.dataset.confirm;
  const waiting = performance.now() - sentAt < ANSWER_MS;
  if (waiting || (question && !confirm(question))) event.preventDefault();
  else sentAt = performance.now();
});
addEventListener("pageshow", () => (sentAt = -Infinity));

function retire(answer) {
  const selecting = !getSelection().isCollapsed && answer.contains(getSelection().anchorNode);
  if (selecting) return setTimeout(retire, ANSWER_MS, answer);
  if (document.activeElement === answer) document.getElementById("main").focus({ preventScroll: true });
  answer.remove();
}

// The rest of the page moves on, and would soon contradict them.
for (const answer of document.querySelectorAll("[data-answer]:not(.lasting)")) setTimeout(retire, ANSWER_MS, answer);
