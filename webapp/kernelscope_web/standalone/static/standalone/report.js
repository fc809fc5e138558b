// Does in the browser what the server does for the run page: tabs, kernels' pages and the hotspot table.
const byId = (id) => document.getElementById(id);

async function unpack(meta) {
  const packed = await fetch(meta.content);
  const script = await new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).blob();
  meta.content = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
}
const plotly = unpack(document.querySelector("meta[name=plotly]"));

// charts.js draws and frees its charts on htmx's events.
async function swap(place, source) {
  await plotly;
  for (const chart of place.querySelectorAll("[data-figure]")) {
    chart.dispatchEvent(new Event("htmx:beforeCleanupElement", { bubbles: true }));
  }
  place.replaceChildren(source.content.cloneNode(true));
  for (const name of ["htmx:afterSwap", "htmx:afterSettle"]) place.dispatchEvent(new Event(name, { bubbles: true }));
}

let shownTab;
async function showTab(slug) {
  if (slug === shownTab) return;
  shownTab = slug;
  for (const tab of document.querySelectorAll(".tabs a")) tab.ariaCurrent = tab.id === `tab-${slug}` ? "true" : null;
  await swap(byId("panel"), byId(`panel-${slug}`));
  if (slug !== "hotspots") return;
  for (const name of FILTERS) byId("hotspot-filters").elements[name].value = chosen[name];
  showTable();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='?tab=']");
  if (!link) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  followAddress();
});

const runTitle = document.title;
let runScroll = 0;
async function followAddress() {
  const [wasOnKernel, kernel] = [byId("run").hidden, byId(location.hash.slice(1))];
  if (kernel?.matches("template.kernel")) {
    if (!wasOnKernel) runScroll = scrollY;
    [byId("run").hidden, byId("kernel").hidden] = [true, false];
    await swap(byId("kernel"), kernel);
    document.title = `${byId("kernel").querySelector("h1").textContent} · ${runTitle}`;
    byId("kernel").focus({ preventScroll: true });
    return scrollTo(0, 0);
  }
  if (location.hash === "#main") return;
  [byId("run").hidden, byId("kernel").hidden, document.title] = [false, true, runTitle];
  const slug = new URLSearchParams(location.search).get("tab");
  await showTab(byId(`panel-${slug}`) ? slug : "overview");
  const target = byId(location.hash.slice(1));
  target?.closest("details")?.setAttribute("open", "");
  if (target?.matches(".finding")) target.scrollIntoView();
  else if (wasOnKernel) scrollTo(0, location.hash === "#top" ? 0 : runScroll);
}

const { first, groups } = JSON.parse(byId("row-values").textContent);
const FILTERS = ["q", "kind", "group"];
const chosen = { q: "", kind: "", group: "kernel" };
let sort = { key: null, sign: 0 };
let showsAll = false;

function showTable() {
  const group = chosen.group;
  const table = byId(`table-${group}`).content.cloneNode(true);
  const body = table.querySelector("tbody");
  const words = chosen.q.toLowerCase().split(/\s+/);
  const { key, sign } = sort;
  const matches = groups[group]
    .map((values, index) => ({ ...values, row: body.rows[index] }))
    .filter(({ kind, text }) => ["", kind].includes(chosen.kind) && words.every((word) => text.includes(word)));
  if (sign) matches.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * (a[key] - b[key]));
  const shown = showsAll ? matches : matches.slice(0, first);
  body.replaceChildren(...shown.map(({ row }) => row));
  if (sign) table.getElementById(`sort-${key}`).closest("th").ariaSort = sign < 0 ? "descending" : "ascending";
  const [count, all] = [shown, matches].map(({ length }) => length.toLocaleString("en"));
  byId("row-count").textContent = matches.length ? `${count} of ${all} shown` : "Nothing matches this filter.";
  byId("show-all").hidden = shown.length === matches.length;
  byId("hotspot-table").replaceChildren(table);
}

byId("panel").addEventListener("input", ({ target }) => {
  chosen[target.name] = target.value;
  showTable();
});
byId("panel").addEventListener("submit", (event) => event.preventDefault());
byId("panel").addEventListener("click", (event) => {
  const link = event.target.closest("[data-sort], #show-all");
  if (!link) return;
  event.preventDefault();
  // Largest first, then smallest first, then by rank again.
  const key = link.dataset.sort;
  if (key) sort = { key, sign: key === sort.key && sort.sign ? (sort.sign < 0 ? 1 : 0) : -1 };
  else showsAll = true;
  showTable();
  byId(link.id).focus();
});

addEventListener("popstate", followAddress);
if (location.hash === "#main") location.hash = "";
followAddress();
