// Where things are: the visible time, and the height of each row. Times are nanoseconds.
export const ROW_PX = 18;
export const AXIS_PX = 24;
const TITLE_PX = 20;
const MIN_NS = 100;

export class View {
  width = 1;
  height = 1;
  scroll = 0;

  constructor(outline) {
    this.outline = outline;
    this.showFrames(false);
    this.show(...outline.opening, 0.02);
  }

  // Python's frames are the last tracks, so folding them moves no other row.
  showFrames(areShown) {
    this.tracks = this.outline.tracks.filter((track) => areShown || !track.frames_of);
    this.tops = [];
    let top = AXIS_PX + 3;
    for (const track of this.tracks) {
      if (track.role !== "steps") top += TITLE_PX;
      for (let row = 0; row < track.rows; row++, top += ROW_PX) this.tops.push(top);
      top += 4;
    }
    this.fullHeight = top + 2;
  }

  get length() {
    return this.end - this.start;
  }

  x = (time) => ((time - this.start) / this.length) * this.width;
  y = (row) => this.tops[row] - this.scroll;
  timeAt = (x) => this.start + (x / this.width) * this.length;
  rowAt = (y) => (y < AXIS_PX ? -1 : this.tops.findIndex((top) => y + this.scroll >= top && y + this.scroll < top + ROW_PX));
  trackOf = (row) => this.outline.tracks.findLast((track) => track.first_row <= row);

  get firstRow() {
    return Math.max(this.tops.findIndex((top) => top + ROW_PX > this.scroll), 0);
  }

  #allowed(length) {
    return Math.min(Math.max(length, MIN_NS), Math.max((this.outline.end - this.outline.start) * 1.02, MIN_NS));
  }

  // `margin` is the room on each side, as a share of the time shown.
  show(start, end, margin = 0) {
    const length = this.#allowed((end - start) * (1 + 2 * margin));
    const [earliest, latest] = [this.outline.start - length / 50, this.outline.end + length / 50];
    this.start = Math.max(Math.min((start + end - length) / 2, latest - length), earliest);
    this.end = this.start + length;
  }

  zoom(factor, x = this.width / 2) {
    const length = this.#allowed(this.length * factor);
    const start = this.timeAt(x) - (x / this.width) * length;
    this.show(start, start + length);
  }

  pan(pixels) {
    this.show(this.timeAt(pixels), this.timeAt(pixels + this.width));
  }
}

const UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];
const unitOf = (ns) => UNITS.find(([, size]) => Math.abs(ns) >= size) ?? UNITS.at(-1);

export function duration(ns) {
  const [unit, size] = unitOf(ns);
  return `${Number((ns / size).toPrecision(3))} ${unit}`;
}

// With the digits that tell apart two moments `step` from each other.
export function moment(ns, step, scale = ns) {
  const [unit, size] = unitOf(scale);
  return `${(ns / size).toFixed(Math.max(Math.ceil(Math.log10(size / step) - 1e-9), 0))} ${unit}`;
}
