// The upload form: dropped files and folders, the limits, and a progress bar.
const form = document.getElementById("upload");
const part = (name) => form.querySelector(`[data-upload=${name}]`);
let chosen = []; // of { file, path }
let request = null;
let hasChosenGrouping = false;

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const totalBytes = () => chosen.reduce((sum, { file }) => sum + file.size, 0);
const entryOf = ({ path }) => path.split("/")[0];
const topLevel = () => [...new Set(chosen.map(entryOf))];
const identity = ({ file, path }) => `${file.size} ${file.lastModified} ${path}`;
const isClutter = ({ path }) => /\/(\.|Thumbs\.db$)/.test(path); // hidden files inside a folder

function size(bytes) {
  const [unit, scale] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, scale]) => bytes >= scale * 0.9995) ?? ["B", 1];
  return `${scale > 1 ? (bytes / scale).toPrecision(3) : bytes} ${unit}`;
}

function brokenLimit() {
  const { maxBytes, maxFiles } = form.dataset;
  if (totalBytes() >= maxBytes) {
    return `This is ${size(totalBytes())}, and the limit is ${size(maxBytes)}. Compress it, or record fewer steps.`;
  }
  return chosen.length > maxFiles ? `This is ${count(chosen.length, "file")}, and the limit is ${maxFiles}.` : "";
}

function showError(message) {
  part("error").textContent = message;
  part("error").hidden = !message;
}

function render() {
  const names = topLevel();
  part("details").hidden = !chosen.length || Boolean(request);
  part("sending").hidden = !request;
  part("names").textContent = names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
  part("size").textContent = `${count(chosen.length, "file")}, ${size(totalBytes())}`;
  part("submit").disabled = Boolean(brokenLimit());
  if (part("grouping")) renderNewRuns(); // files that join a run need no choices
}

// A folder is most often one run, and loose files several. The user's own choice stays.
function renderNewRuns() {
  const entries = topLevel().length + chosen.filter(isNamesake).length;
  if (!hasChosenGrouping) form.elements.grouping.value = entries > 1 ? "separate" : "together";
  const makesOneRun = chosen.length === 1 || form.elements.grouping.value === "together";
  part("grouping").hidden = chosen.length < 2;
  part("inside").hidden = entries > 1;
  part("step").hidden = form.elements.step_ms.disabled = !makesOneRun;
  part("submit").textContent = makesOneRun ? "Analyse" : "Analyse each";
}

function isNamesake({ path }, index) {
  return !path.includes("/") && chosen.findIndex((other) => other.path === path) < index;
}

// A folder gets a number if another of its name was chosen, so that their files do not mix.
function apartFromChosen(entries) {
  const [known, taken] = [new Set(chosen.map(identity)), topLevel()];
  const foreign = new Set(entries.filter((entry) => !known.has(identity(entry))).map(entryOf));
  return entries.map((entry) => {
    const name = entryOf(entry);
    if (!entry.path.includes("/") || !taken.includes(name) || !foreign.has(name)) return entry;
    let number = 2;
    while (taken.includes(`${number}-${name}`)) number++;
    return { ...entry, path: `${number}-${entry.path}` };
  });
}

function choose(entries) {
  if (request) return;
  const wanted = apartFromChosen(entries.filter((entry) => !isClutter(entry)));
  chosen = [...new Map([...chosen, ...wanted].map((entry) => [identity(entry), entry])).values()];
  showError(wanted.length ? brokenLimit() : "There are no files in that.");
  render();
  part("submit").focus();
}

async function filesUnder(entry) {
  if (entry.isFile) return [{ file: await new Promise(entry.file.bind(entry)), path: entry.fullPath.slice(1) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const batch = await new Promise(reader.readEntries.bind(reader)); // a hundred at a time
    if (!batch.length) return found;
    for (const child of batch) found.push(...(await filesUnder(child)));
  }
}

function droppedFiles(item) {
  const entry = item.webkitGetAsEntry();
  const file = item.getAsFile();
  return entry?.isDirectory ? filesUnder(entry) : [{ file, path: file.name }];
}

function failureMessage({ status, response }) {
  if (response?.error) return response.error;
  if (status === 413) return "The server, or a proxy in front of it, refuses an upload of this size.";
  if (status === 200 || status === 403) return "You were signed out. Reload the page, and try again.";
  return status ? `The server could not keep the upload (status ${status}).` : "The connection broke. Try again.";
}

function showProgress({ loaded, total }) {
  part("bar").value = loaded / total;
  part("status").textContent = loaded < total ? `Uploading: ${size(loaded)} of ${size(total)}` : "Saving the upload…";
}

function send() {
  const body = new FormData(form);
  body.delete("file");
  for (const { file, path } of chosen) {
    body.append("file", file);
    body.append("path", path);
  }
  const sent = (request = new XMLHttpRequest()); // fetch cannot report an upload's progress
  sent.open("POST", form.action);
  sent.responseType = "json";
  sent.setRequestHeader("Accept", "application/json");
  sent.upload.onprogress = showProgress;
  sent.onload = sent.onerror = () => {
    if (sent.status !== 201) return showError(failureMessage(sent));
    request = null;
    chosen = [];
    location.assign(sent.response.url);
  };
  sent.onloadend = () => {
    request = null;
    render();
  };
  sent.send(body);
  showError("");
  showProgress({ loaded: 0, total: totalBytes() || 1 });
  render();
}

form.addEventListener("change", ({ target }) => {
  hasChosenGrouping ||= target.name === "grouping";
  if (target.type !== "file") return render();
  choose([...target.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
  target.value = "";
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
part("cancel").addEventListener("click", () => request?.abort());
part("clear").addEventListener("click", () => {
  chosen = [];
  hasChosenGrouping = false;
  showError("");
  render();
});
addEventListener("beforeunload", (event) => request && event.preventDefault());

// The whole page takes a drop, since a near miss would make the browser open a 5 GB file.
document.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  form.classList.add("dragging");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || form.classList.remove("dragging"));
document.addEventListener("drop", async (event) => {
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  if (!items.length) return;
  event.preventDefault();
  form.classList.remove("dragging");
  try {
    choose((await Promise.all(items.map(droppedFiles))).flat());
  } catch (error) {
    showError(`The browser could not read that: ${error.message}`);
  }
});

render();
