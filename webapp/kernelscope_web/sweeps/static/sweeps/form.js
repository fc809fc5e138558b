// The sweep's form: ticking runs asks the server for their values. A value that the user gave is never replaced.
const form = document.getElementById("sweep-form");
const status = document.getElementById("proposal");
const rows = [...form.querySelectorAll("[data-run]")].map((row) => ({
  id: row.dataset.run,
  tick: row.querySelector("[type=checkbox]"),
  value: row.querySelector("[type=number]"),
  isProposed: false,
}));
let latest = 0;

async function ask(ticked) {
  const body = new URLSearchParams(ticked.map(({ id }) => ["propose", id]));
  body.set("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  try {
    return await (await fetch(form.action, { method: "POST", body })).json();
  } catch {
    return { values: {}, message: "The values could not be proposed. Enter them yourself." };
  }
}

async function propose() {
  const asked = ++latest;
  for (const row of rows) if (!row.tick.checked) row.value.value = "";
  const ticked = rows.filter(({ tick }) => tick.checked);
  const { values, message } = ticked.length > 1 ? await ask(ticked) : { values: {}, message: "" };
  if (asked !== latest) return;
  status.textContent = message;
  for (const row of ticked.filter((each) => each.isProposed || !each.value.value)) {
    row.value.value = values[row.id] ?? "";
    row.isProposed = true;
  }
}

function requireTicked() {
  for (const { tick, value } of rows) value.required = tick.checked;
}

for (const row of rows) {
  row.tick.addEventListener("change", propose);
  row.value.addEventListener("input", () => {
    row.isProposed = false;
    row.tick.checked = Boolean(row.value.value);
  });
}
for (const button of form.querySelectorAll("[data-runs]")) {
  button.addEventListener("click", () => {
    for (const { id, tick } of rows) tick.checked = button.dataset.runs.includes(id);
    form.elements.name.value ||= button.dataset.name;
    rows.find(({ tick }) => tick.checked).tick.closest("tr").scrollIntoView({ block: "start", container: "nearest" });
    requireTicked();
    propose();
  });
}
form.addEventListener("change", requireTicked);
