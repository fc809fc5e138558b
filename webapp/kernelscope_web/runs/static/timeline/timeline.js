// <run-timeline>: ties the controls, the view and the server together. As an element, it starts whenever htmx swaps it in.
import { draw, readTheme } from "./draw.js";
import { watchGestures } from "./gestures.js";
import { Source } from "./source.js";
import { AXIS_PX, ROW_PX, View } from "./view.js";
import * as words from "./words.js";

const REACH_PX = 3; // how near a thin event the pointer must be
const READABLE_PX = 6;

function remember(name, value) {
  const address = new URL(location.href);
  if (value) address.searchParams.set(name, value);
  else address.searchParams.delete(name);
  history.replaceState(history.state, "", address);
}

class RunTimeline extends HTMLElement {
  #asked = 0; // only the latest request to select counts
  #isDue = false;

  part = (name) => this.querySelector(`[data-part="${name}"]`);
  field = (name) => this.querySelector(`[name="${name}"]`);

  connectedCallback() {
    this.frame = this.querySelector(".timeline-frame");
    this.canvas = this.querySelector("canvas");
    this.stop = new AbortController();
    this.resizes = new ResizeObserver(() => this.update());
    this.resizes.observe(this.frame);
    const on = (target, name, act) => target.addEventListener(name, (event) => this.view && act(event), { signal: this.stop.signal });
    on(document, "themechange", () => this.retheme());
    on(this.querySelector("link"), "load", () => this.retheme());
    on(this.frame, "scroll", () => this.update());
    on(this.frame, "keydown", (event) => this.press(event));
    // Another rank may be chosen before the first one has loaded.
    this.field("process").addEventListener("change", () => this.open(""), { signal: this.stop.signal });
    on(this.field("highlight"), "change", () => {
      remember("highlight", this.field("highlight").value);
      this.showHighlight();
    });
    on(this.field("frames"), "change", () => this.showFrames());
    on(this.field("text"), "input", () => {
      remember("find", "");
      this.say("");
    });
    on(this, "submit", () => this.find(false));
    this.addEventListener("submit", (event) => event.preventDefault());
    on(this, "click", ({ target: { dataset } }) => {
      const { outline } = this.view;
      if (dataset.find) this.find(true);
      if (dataset.zoom) this.zoom(Number(dataset.zoom));
      if (dataset.show) this.show(...(dataset.show === "all" ? [outline.start, outline.end] : outline.opening), 0.02);
    });
    watchGestures(this.canvas, {
      pan: (pixels) => this.view && this.pan(pixels),
      zoom: (factor, x) => this.view && this.zoom(factor, x),
      hover: (pointer) => this.view && this.hover(pointer),
      click: (pointer) => this.view && this.choose(this.spanAt(pointer)),
    });
    this.open(this.dataset.highlight).then(() => this.view && this.find(false));
  }

  disconnectedCallback() {
    this.stop.abort();
    this.resizes.disconnect();
  }

  // Gives undefined where the request failed.
  async reported(request) {
    const answer = await request.catch(() => undefined);
    if (answer !== false) this.part("failure").hidden = answer !== undefined;
    return answer;
  }

  say(text) {
    this.part("status").textContent = text;
  }

  async open(highlight) {
    const source = new Source(this.dataset.url, this.field("process").value);
    const outline = await this.reported(source.ask("outline"));
    if (!outline || source.process !== this.field("process").value) return;
    Object.assign(this, { source, view: new View(outline) });
    const choices = this.field("highlight");
    choices.replaceChildren(choices[0], ...outline.highlights.map(({ key, title }) => new Option(title, key, false, key === highlight)));
    choices.disabled = !outline.highlights.length;
    this.part("coverage").textContent = words.coverage(outline);
    this.part("frames").hidden = !outline.tracks.some((track) => track.frames_of);
    this.showFrames();
    this.select(null);
    this.retheme();
    this.showHighlight();
  }

  showFrames() {
    this.view.showFrames(this.field("frames").checked);
    this.canvas.parentElement.style.height = `${this.view.fullHeight}px`;
    if (this.selected && !(this.selected.row in this.view.tops)) this.select(null);
    this.update();
  }

  retheme() {
    this.theme = readTheme(this, this.view.outline.styles);
    this.update();
  }

  showHighlight() {
    const chosen = this.view.outline.highlights.find(({ key }) => key === this.field("highlight").value);
    this.say(chosen && !chosen.place ? "This fix changes no single event here." : "");
    if (chosen?.place) this.view.show(...chosen.place, 0.02);
    this.update();
  }

  update() {
    if (this.#isDue || !this.view) return;
    this.#isDue = true;
    requestAnimationFrame(async () => {
      this.#isDue = false;
      const { view, source, frame, selected } = this;
      if (!frame.clientWidth) return;
      const highlight = this.field("highlight").value;
      Object.assign(view, { width: frame.clientWidth, height: Math.min(frame.clientHeight, view.fullHeight), scroll: frame.scrollTop });
      this.canvas.style.height = `${view.height}px`;
      const seen = draw(this.canvas, view, source.rows, this.theme, { selected, isHighlighting: Boolean(highlight) });
      this.part("legend").replaceChildren(...words.legend(view.outline.styles.filter((_, code) => seen.has(code))));
      frame.ariaBusy = !source.rows.size && frame.ariaBusy === "true";
      if (await this.reported(source.follow(view, highlight))) this.update();
    });
  }

  show(start, end, margin) {
    this.view.show(start, end, margin);
    this.update();
  }

  pan(pixels) {
    this.view.pan(pixels);
    this.update();
  }

  zoom(factor, x) {
    const selectedX = this.selected && this.view.x(this.selected.start + this.selected.duration / 2);
    this.view.zoom(factor, x ?? (selectedX > 0 && selectedX < this.view.width ? selectedX : undefined));
    this.update();
  }

  spanAt({ offsetX, offsetY }) {
    const { view } = this;
    return this.source.nearest(view.rowAt(offsetY), view.timeAt(offsetX), (REACH_PX * view.length) / view.width);
  }

  hover(pointer) {
    const [span, tooltip] = [pointer && this.spanAt(pointer), this.part("tooltip")];
    tooltip.hidden = !span;
    this.canvas.classList.toggle("on-event", Boolean(span));
    if (!span) return;
    tooltip.textContent = words.tip(span, this.view.outline.styles[span.style]);
    tooltip.style.left = `${Math.min(pointer.clientX + 12, document.documentElement.clientWidth - tooltip.offsetWidth - 8)}px`;
    tooltip.style.top = `${pointer.clientY - tooltip.offsetHeight - 10}px`;
  }

  async choose(span) {
    if (span?.count > 1) this.show(span.start, span.start + span.duration, 10);
    else if (span) await this.selectAt(span);
    else this.select(null);
  }

  async selectAt({ row, start }) {
    const asked = ++this.#asked;
    const event = await this.reported(this.source.ask("event", { row, time: start }));
    if (event && asked === this.#asked) this.select(event);
  }

  select(event) {
    this.#asked++;
    this.selected = event;
    this.part("event").hidden = !event;
    this.part("event").replaceChildren(...(event ? words.describe(event, this.view, () => this.follow()) : []));
    if (event) this.reveal(event);
    this.update();
  }

  reveal({ row, start, duration }) {
    const { view, frame } = this;
    if (start > view.end || start + duration < view.start) view.show(start - view.length / 2, start + view.length / 2);
    frame.scrollTop = Math.min(Math.max(frame.scrollTop, view.tops[row] + 2 * ROW_PX - view.height), view.tops[row] - AXIS_PX - ROW_PX);
  }

  // Shows both ends of the selected event's launch, and selects the other.
  follow() {
    const { link, ...event } = this.selected;
    this.show(Math.min(link.start, event.start), Math.max(link.start + link.duration, event.start + event.duration), 0.5);
    this.select({ ...link, link: event });
    this.frame.focus({ preventScroll: true });
  }

  async find(backwards) {
    const [{ view, selected }, text, asked] = [this, this.field("text").value.trim(), ++this.#asked];
    remember("find", text);
    if (!text) return;
    const from = selected ? { time: selected.start, row: selected.row } : { time: Math.round(backwards ? view.end : view.start), row: 0 };
    const found = await this.reported(this.source.ask("search", { text, backwards, ...from }));
    if (!found || asked !== this.#asked) return;
    this.say(`${found.matches ? found.matches.toLocaleString("en") : "No"} match${found.matches === 1 ? "" : "es"}`);
    if (!found.event) return;
    const { row, start, duration } = found.event;
    this.field("frames").checked ||= !(row in view.tops);
    this.showFrames();
    if ((duration / view.length) * view.width < READABLE_PX) view.show(start, start + duration, 10);
    this.select(found.event);
  }

  // Selects the next event to the side, or the nearest one in the next row that has any.
  step(across, down) {
    const { view, source } = this;
    const from = this.selected ?? { row: 1, start: view.timeAt(view.width / 2), duration: 0 };
    let span;
    if (across && this.selected) {
      const spans = source.rows.get(from.row) ?? [];
      span = across > 0 ? spans.find(({ start }) => start > from.start) : spans.findLast(({ start }) => start < from.start);
    } else {
      const time = Math.min(Math.max(from.start + from.duration / 2, view.start), view.end);
      const way = this.selected ? down : 1;
      for (let row = from.row + way; !span && row in view.tops; row += way) span = source.nearest(row, time, view.length / 2);
    }
    if (span) this.selectAt(span);
  }

  press(event) {
    const { selected, view } = this;
    const act = {
      a: () => this.pan(-view.width / 8),
      d: () => this.pan(view.width / 8),
      w: () => this.zoom(1 / 1.5),
      s: () => this.zoom(1.5),
      f: () => selected && this.show(selected.start, selected.start + selected.duration, 0.25),
      l: () => selected?.link && this.follow(),
      escape: () => this.select(null),
      arrowleft: () => this.step(-1, 0),
      arrowright: () => this.step(1, 0),
      arrowup: () => this.step(0, -1),
      arrowdown: () => this.step(0, 1),
    }[event.key.toLowerCase()];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  }
}

customElements.define("run-timeline", RunTimeline);
