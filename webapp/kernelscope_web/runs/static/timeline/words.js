// The text around the canvas. Names come from users' traces, so they are only ever set as text.
import { duration, moment } from "./view.js";

const TERMS = {
  operator: "Operator", module: "Module",
  "Input Dims": "Input shapes", "Input type": "Input types", grid: "Grid (blocks)", block: "Block (threads)",
  "registers per thread": "Registers per thread", "shared memory": "Shared memory (bytes)", bytes: "Bytes",
};

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function swatch({ colour }) {
  const element = make("span", { className: "swatch" });
  element.dataset.work = colour;
  return element;
}

export function legend(styles) {
  const byLabel = new Map(styles.map((style) => [style.label, style]));
  return [...byLabel.values()].map((style) => make("span", {}, swatch(style), style.label));
}

export function tip(span, style) {
  if (span.count > 1) return `${span.count.toLocaleString("en")} events in ${duration(span.duration)}\nThe longest: ${span.label}\nClick to zoom in`;
  return `${span.label}\n${duration(span.duration)}${style.label === span.label ? "" : ` · ${style.label}`}`;
}

export function describe(event, view, follow) {
  const style = view.outline.styles[event.style];
  const facts = [
    ["Duration", duration(event.duration)],
    ...Object.entries(event.details).map(([key, value]) => [TERMS[key] ?? key, plain(value)]),
    ["Start", moment(event.start, Math.min(Math.max(event.start, 1), 1000))],
    ["Track", view.trackOf(event.row).title],
    ...(event.highlights.length ? [["Part of", event.highlights.join("; ")]] : []),
  ];
  const parts = [
    make("p", {}, swatch(style), make("b", {}, event.label), make("span", { className: "muted" }, style.label === event.label ? "" : ` · ${style.label}`)),
    make("dl", {}, ...facts.map(([term, value]) => make("div", {}, make("dt", {}, term), make("dd", {}, value)))),
  ];
  const name = event.name === event.label ? [] : [make("p", { className: "mono muted", tabIndex: 0 }, event.name)];
  if (!event.link) return [...parts, ...name];
  const { label, start, row } = event.link;
  const apart = duration(Math.abs(start - event.start));
  const when = start < event.start ? "earlier" : "later";
  const text = row > event.row ? `Launched by ${label}, ${apart} ${when}` : `Launches ${label}, which starts ${apart} ${when}`;
  return [...parts, make("button", { className: "button", type: "button", onclick: follow }, text), ...name];
}

function plain(value) {
  if (!Array.isArray(value)) return value.toLocaleString("en");
  return value.map((each) => (typeof each === "string" ? each : JSON.stringify(each))).filter(Boolean).join(", ");
}

export function coverage({ explained }) {
  if (!explained) return "Only the analysed rank has a critical path, findings and causes of idle time.";
  return `The highlights and the causes of idle time cover ${explained}, which the analysis replayed. A gap has the colour of its main cause.`;
}
