// Convert mouse, pen and touch input to strokes, boxes, pans and zooms.

import { clamp } from "./view.js";

// In pixels of the screen.
const MIN_STEP = 2;
const MIN_BOX_SIDE = 5;

export const OTHER_BRUSH = { object: "background", background: "object" };

/** Sort two coordinates, and round them to whole pixels in [0, length]. */
function clampInterval(a, b, length) {
  return [Math.min(a, b), Math.max(a, b)].map((end) => Math.round(clamp(end, 0, length)));
}

/** Return the center of the first two points and their distance, or null for fewer points. */
function measurePinch([first, second]) {
  if (!second) return null;
  const center = first.map((value, axis) => (value + second[axis]) / 2);
  return { center, distance: Math.max(Math.hypot(first[0] - second[0], first[1] - second[1]), 1) };
}

export class Pointer {
  tool = "object";
  /** The brush's width on the screen, so that zooming in makes it finer. */
  size = 12;
  /** Whether strokes change only the pixels under the brush. */
  exact = false;
  spaceHeld = false;
  screen = null;
  #drag = null;
  /** The screen position of each finger on the stage, by pointer ID. */
  #touches = new Map();

  /** `onMark` gets each finished stroke or box, and removes it from the view's marks. */
  constructor(stage, view, onMark) {
    Object.assign(this, { stage, view, onMark });
    stage.addEventListener("pointerdown", (event) => this.#handlePress(event));
    stage.addEventListener("pointermove", (event) => this.#handleMove(event));
    stage.addEventListener("pointerup", (event) => this.#handleRelease(event));
    stage.addEventListener("pointercancel", (event) => {
      this.#touches.delete(event.pointerId);
      if (this.#drag?.id === event.pointerId) this.cancel();
    });
    stage.addEventListener("pointerleave", () => this.set({ screen: null }));
    stage.addEventListener("contextmenu", (event) => event.preventDefault());
    stage.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
  }

  set(settings) {
    Object.assign(this, settings);
    const tool = this.#drag?.mark.tool ?? (this.spaceHeld ? "pan" : this.tool);
    this.stage.dataset.tool = tool;
    this.view.cursor = this.screen && { tool, screen: this.screen, size: this.size };
    this.view.redraw("ink");
  }

  cancel() {
    this.view.marks.delete(this.#drag?.mark);
    this.#drag = null;
    this.set(this.#touches.size ? { screen: null } : {});
  }

  /** A mark that was begun on one photo must not land on the next. */
  #cancelIfStale() {
    if (this.#drag && this.#drag.photo !== this.view.preview) this.cancel();
  }

  #getPosition(event) {
    const { left, top } = this.stage.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #handlePress(event) {
    if (!this.view.state || event.button > 2 || event.target.closest("button, .message")) return;
    if (event.pointerType === "touch") {
      if (this.#drag && !this.#touches.has(this.#drag.id)) return; // A palm beside the pen.
      this.#touches.set(event.pointerId, this.#getPosition(event));
      this.stage.setPointerCapture(event.pointerId);
      // A second finger starts a pinch, and discards what the first has drawn.
      if (this.#touches.size > 1) return this.cancel();
    } else if (this.#touches.has(this.#drag?.id)) {
      this.cancel(); // A pen takes over from the palm that landed first.
      this.#touches.clear();
    }
    if (this.#drag) return;
    let tool = event.button === 2 ? (OTHER_BRUSH[this.tool] ?? "background") : this.tool;
    if (this.spaceHeld || event.button === 1) tool = "pan";
    const screen = this.#getPosition(event);
    const start = this.view.toPhoto(screen);
    const mark = { tool };
    const width = this.size / this.view.scale;
    if (tool in OTHER_BRUSH) Object.assign(mark, { points: [start], width });
    this.#drag = { id: event.pointerId, mark, start, photo: this.view.preview };
    this.view.marks.add(mark);
    this.stage.setPointerCapture(event.pointerId);
    this.set({ screen });
  }

  #handleMove(event) {
    this.#cancelIfStale();
    if (this.#touches.has(event.pointerId)) this.#moveTouch(event);
    if (this.#drag ? this.#drag.id !== event.pointerId : event.pointerType === "touch") return;
    const { view } = this;
    const screen = this.#getPosition(event);
    const [x, y] = view.toPhoto(screen);
    const { mark, start } = this.#drag ?? {};
    if (mark?.tool === "pan") {
      view.pan([(x - start[0]) * view.scale, (y - start[1]) * view.scale]);
    } else if (mark?.tool === "box") {
      const [x0, x1] = clampInterval(start[0], x, view.state.width);
      const [y0, y1] = clampInterval(start[1], y, view.state.height);
      mark.box = Math.min(x1 - x0, y1 - y0) * view.scale >= MIN_BOX_SIDE ? [x0, y0, x1, y1] : null;
    } else if (mark) {
      const [lastX, lastY] = mark.points.at(-1);
      if (Math.hypot(x - lastX, y - lastY) * view.scale >= MIN_STEP) mark.points.push([x, y]);
    }
    this.set({ screen });
  }

  /** With two or more fingers down, zoom and pan so that the photo follows the first two. */
  #moveTouch(event) {
    const before = measurePinch([...this.#touches.values()]);
    this.#touches.set(event.pointerId, this.#getPosition(event));
    const after = measurePinch([...this.#touches.values()]);
    if (!before) return;
    this.view.zoom(after.distance / before.distance, before.center);
    this.view.pan(after.center.map((value, axis) => value - before.center[axis]));
  }

  #handleRelease(event) {
    this.#touches.delete(event.pointerId);
    this.#cancelIfStale();
    if (this.#drag?.id !== event.pointerId) return;
    const { mark } = this.#drag;
    if (!mark.box && !this.#intersectsPhoto(mark)) return this.cancel();
    this.#drag = null;
    this.onMark(mark);
    this.set({});
  }

  #intersectsPhoto({ points = [], width }) {
    const xs = points.map(([x]) => x);
    const ys = points.map(([, y]) => y);
    const overlaps = (values, limit) =>
      Math.max(...values) > -width / 2 && Math.min(...values) < limit + width / 2;
    return overlaps(xs, this.view.state.width) && overlaps(ys, this.view.state.height);
  }

  #handleWheel(event) {
    event.preventDefault();
    // A trackpad's pinch arrives as small steps with Ctrl held.
    const step = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 5 : 1);
    this.view.zoom(Math.exp(-clamp(step, -200, 200) / 500), this.#getPosition(event));
  }
}
