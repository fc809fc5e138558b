// Paints the view on the canvas.
import { AXIS_PX, ROW_PX, moment } from "./view.js";

const TICK_PX = 110;
const LABEL_PX = 28; // the narrowest bar that is named
const LETTER_PX = 6.1;
const DIMMED = 0.22;

// A canvas cannot read CSS variables, and a computed colour comes in any of several notations.
export function readTheme(element, styles) {
  const probe = element.appendChild(document.createElement("span"));
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const colour = (name) => {
    probe.style.color = `var(--${name})`;
    return getComputedStyle(probe).color;
  };
  const theme = Object.fromEntries(["surface", "text", "muted", "line", "line-strong", "grid"].map((name) => [name, colour(name)]));
  theme.font = getComputedStyle(probe).fontFamily;
  theme.styles = styles.map((style) => {
    probe.dataset.work = style.colour;
    const fill = (pixel.fillStyle = colour("work"));
    pixel.fillRect(0, 0, 1, 1);
    const [red, green, blue] = pixel.getImageData(0, 0, 1, 1).data;
    return { fill, ink: 0.299 * red + 0.587 * green + 0.114 * blue > 128 ? "#000" : "#fff" };
  });
  probe.remove();
  return theme;
}

// Returns the styles that are in sight, for the legend.
export function draw(canvas, view, rows, theme, { selected, isHighlighting }) {
  const [width, height] = [view.width, view.height].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.textBaseline = "middle";
  box(pen, theme.surface, 0, 0, view.width, view.height);

  const ticks = ticksOf(view);
  for (const { x } of ticks) box(pen, theme.grid, x, 0, 1, view.height);
  for (const step of rows.get(0) ?? []) {
    if (view.x(step.start + step.duration) - view.x(step.start) < LABEL_PX) continue;
    for (const time of [step.start, step.start + step.duration]) box(pen, theme["line-strong"], Math.round(view.x(time)), 0, 1, view.height);
  }
  pen.font = `600 11px ${theme.font}`;
  for (const track of view.tracks.slice(1)) {
    box(pen, theme.line, 0, view.y(track.first_row) - 21, view.width, 1);
    pen.fillStyle = theme.muted;
    pen.fillText(track.title, 6, view.y(track.first_row) - 9);
  }

  pen.font = `11px ${theme.font}`;
  const seen = new Set();
  for (const [row, spans] of rows) {
    if (!(row in view.tops) || view.y(row) < 0 || view.y(row) > view.height) continue;
    for (const span of spans) {
      if (span.start > view.end || span.start + span.duration < view.start) continue;
      drawSpan(pen, view, theme, span, isHighlighting && !span.marked && row > 0);
      if (row > 0) seen.add(span.style);
    }
  }
  pen.globalAlpha = 1;
  if (selected) drawSelection(pen, view, theme, selected);

  box(pen, theme.surface, 0, 0, view.width, AXIS_PX);
  box(pen, theme.line, 0, AXIS_PX - 1, view.width, 1);
  for (const { x, label } of ticks) {
    box(pen, theme["line-strong"], x, 6, 1, AXIS_PX - 6);
    pen.fillStyle = theme.muted;
    if (x + 5 + pen.measureText(label).width < view.width) pen.fillText(label, x + 5, AXIS_PX / 2);
  }
  return seen;
}

function box(pen, colour, ...place) {
  pen.fillStyle = colour;
  pen.fillRect(...place);
}

function ticksOf(view) {
  const least = (view.length * TICK_PX) / view.width;
  const step = [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(least))).find((each) => each >= least);
  const ticks = [];
  for (let time = Math.ceil(view.start / step) * step; time < view.end; time += step) {
    ticks.push({ x: Math.round(view.x(time)), label: moment(time, step, view.end) });
  }
  return ticks;
}

// Clipped, since a long event can be millions of pixels wide.
function extent(view, { start, duration }) {
  const left = Math.max(view.x(start), -4);
  return [left, Math.min(view.x(start + duration), view.width + 4) - left];
}

function drawSpan(pen, view, theme, span, isDimmed) {
  const [left, width] = extent(view, span);
  const { fill, ink } = theme.styles[span.style];
  // A bar under a pixel wide is drawn a whole one, and paler, so that sparse work does not look solid.
  const solidity = span.marked ? 1 : 0.25 + 0.75 * span.fill * Math.min(width, 1);
  pen.globalAlpha = solidity * (isDimmed ? DIMMED : 1);
  box(pen, fill, left, view.y(span.row), width > 4 ? width - 0.75 : Math.max(width, 1), ROW_PX - 1);
  const room = width - Math.max(-left, 0);
  if (room < LABEL_PX || span.count > 1) return;
  const letters = Math.floor((room - 6) / LETTER_PX);
  const label = span.label.length > letters ? `${span.label.slice(0, letters - 1)}…` : span.label;
  pen.globalAlpha = isDimmed ? 0.6 : 1;
  pen.fillStyle = isDimmed ? theme.muted : ink;
  pen.fillText(label, Math.max(left, 0) + 4, view.y(span.row) + ROW_PX / 2, room - 7);
}

function drawSelection(pen, view, theme, selected) {
  pen.strokeStyle = pen.fillStyle = theme.text;
  pen.lineWidth = 1.5;
  for (const event of [selected, selected.link].filter(Boolean)) {
    const [left, width] = extent(view, event);
    if (width >= 0) pen.strokeRect(left - 0.5, view.y(event.row) - 0.5, Math.max(width, 1) + 1, ROW_PX);
  }
  if (!selected.link) return;
  // Streams lie above threads.
  const [work, call] = [selected, selected.link].sort((one, other) => one.row - other.row);
  const near = (time) => Math.min(Math.max(view.x(time), -view.width), 2 * view.width);
  const [fromX, fromY, toX, toY] = [near(call.start), view.y(call.row), near(work.start), view.y(work.row) + ROW_PX];
  pen.beginPath();
  pen.moveTo(fromX, fromY);
  pen.bezierCurveTo(fromX, (fromY + toY) / 2, toX, (fromY + toY) / 2, toX, toY + 5);
  pen.stroke();
  pen.fill(new Path2D(`M${toX} ${toY}l4 7h-8z`));
}
