// Small behaviours, attached by data attributes so that they also work on what htmx swaps in.
import "./charts.js";
import "./tooltips.js";

function onClick(selector, act) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest(selector);
    if (element) act(element, event);
  });
}

onClick("tr[data-opens]", (row, event) => {
  if (!event.target.closest("a, input, details") && getSelection().isCollapsed) row.querySelector("a").click();
});

onClick("[data-copy]", async (button) => {
  const code = button.parentElement.querySelector("pre");
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(code.textContent);
  } else {
    // Plain HTTP away from localhost has no clipboard API.
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

onClick("[data-repeat-previous]", (button) => {
  const copy = button.previousElementSibling.cloneNode(true);
  button.before(copy);
  copy.querySelector("select").focus();
});

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.querySelector("summary").contains(event.target)) menu.open = false;
  }
});

document.addEventListener("focusin", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (event.key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// A double click would make a thing twice, or end on an error about the first click's work.
const RESEND_AFTER_MS = 5000; // in case the user stopped the first request
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented) return; // a script sends this form
  if (event.timeStamp - sentAt < RESEND_AFTER_MS) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pagehide", () => (sentAt = -Infinity));

// htmx is silent about a failed request, which would leave old figures looking current.
const failure = document.getElementById("request-failed");
for (const name of ["htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(name, () => (failure.hidden = false));
}
document.addEventListener("htmx:afterSwap", () => (failure.hidden = true));
