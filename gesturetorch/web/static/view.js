// Drawing the photo, the mask and the strokes, at any zoom.
//
// The three layers on the screen are the window's size, so a frame costs the same for any photo.
// Points are in the photo's pixels, unless they are named after the screen.

export const VIEWS = ["Overlay", "Outline", "Cut-out", "Mask", "Photo"];

const MARGIN = 12;
const MAX_ZOOM = 40;
const STYLE = getComputedStyle(document.documentElement);
const getColor = (name) => STYLE.getPropertyValue(`--${name}`);
const createOffscreenContext = () => document.createElement("canvas").getContext("2d");
const getLayer = (id) => document.getElementById(id).getContext("2d");
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class View {
  mode = VIEWS[0];
  showStrokes = true;
  /** Strokes and boxes that the server has yet to answer. */
  marks = new Set();
  /** The brush under the pointer, or the box tool's guides. */
  cursor = null;
  state = null;
  preview = null;
  fullSize = null;
  scale = 1;
  origin = [0, 0];
  fitted = true;

  #dirtyLayers = new Set();
  #layers = { photo: getLayer("photo"), overlay: getLayer("overlay"), ink: getLayer("ink") };
  #labels = { mask: createOffscreenContext(), seeds: createOffscreenContext() };
  #shape = createOffscreenContext();

  constructor(stage, onTransform) {
    Object.assign(this, { stage, onTransform });
    new ResizeObserver(() => this.#resize()).observe(stage);
  }

  /** Show another photo, or none. */
  open(state, preview) {
    this.preview?.close();
    this.fullSize?.close();
    Object.assign(this, { state, preview, fullSize: null });
    if (state) this.update(state);
    this.fit();
  }

  update(state) {
    this.state = state;
    const { width, height } = state;
    for (const [name, labels] of Object.entries(this.#labels)) {
      if (!state.incremental) Object.assign(labels.canvas, { width, height });
      if (!state[name]) continue;
      const { x, y, bitmap } = state[name];
      labels.clearRect(x, y, bitmap.width, bitmap.height);
      labels.drawImage(bitmap, x, y);
      bitmap.close();
    }
    this.redraw("overlay", "ink");
  }

  /** Whether the screen has more pixels for the photo than its preview does. */
  get needsFullSize() {
    const { state, preview } = this;
    return state && preview.width < state.width * Math.min(this.scale * devicePixelRatio, 1);
  }

  toPhoto(screen) {
    return screen.map((value, axis) => (value - this.origin[axis]) / this.scale);
  }

  toScreen(point) {
    return point.map((value, axis) => value * this.scale + this.origin[axis]);
  }

  fit() {
    if (this.state) {
      this.scale = this.#getFitScale();
      const size = this.#getPhotoSize();
      this.origin = this.#getStageSize().map((extent, axis) => (extent - size[axis] * this.scale) / 2);
    }
    this.#applyTransform(true);
  }

  zoom(factor, screen = this.#getStageSize().map((extent) => extent / 2)) {
    if (!this.state) return;
    const [point, fitting] = [this.toPhoto(screen), this.#getFitScale()];
    this.scale = clamp(this.scale * factor, fitting / 2, Math.max(MAX_ZOOM, fitting));
    this.origin = screen.map((value, axis) => value - point[axis] * this.scale);
    this.pan([0, 0]);
  }

  /** Some of the photo always stays in sight. */
  pan(screenStep) {
    if (!this.state) return;
    this.origin = this.#getStageSize().map((extent, axis) => {
      const length = this.#getPhotoSize()[axis] * this.scale;
      return clamp(this.origin[axis] + screenStep[axis], extent / 8 - length, (extent * 7) / 8);
    });
    this.#applyTransform(false);
  }

  redraw(...names) {
    if (!this.#dirtyLayers.size) requestAnimationFrame(() => this.#draw());
    for (const name of names) this.#dirtyLayers.add(name);
  }

  #getPhotoSize = () => [this.state.width, this.state.height];
  #getStageSize = () => [this.stage.clientWidth, this.stage.clientHeight];

  #getFitScale() {
    const size = this.#getPhotoSize();
    const scales = this.#getStageSize().map((extent, axis) => (extent - 2 * MARGIN) / size[axis]);
    return Math.max(Math.min(...scales), 1e-3);
  }

  #applyTransform(fitted) {
    this.fitted = fitted;
    this.redraw("photo", "overlay", "ink");
    this.onTransform();
  }

  #resize() {
    const [width, height] = this.#getStageSize().map((extent) => Math.ceil(extent * devicePixelRatio) || 1);
    for (const { canvas } of [...Object.values(this.#layers), this.#shape]) {
      Object.assign(canvas, { width, height });
    }
    if (this.fitted) this.fit();
    else this.pan([0, 0]);
  }

  #draw() {
    const painters = { photo: this.#drawPhoto, overlay: this.#drawOverlay, ink: this.#drawInk };
    for (const name of this.#dirtyLayers) {
      const context = this.#beginFrame(this.#layers[name]);
      if (this.state) painters[name].call(this, context);
    }
    this.#dirtyLayers.clear();
  }

  /** Clear a window-sized canvas, and make it take the photo's coordinates. */
  #beginFrame(context) {
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate(...this.origin);
    context.scale(this.scale, this.scale);
    context.imageSmoothingEnabled = this.scale < 4;
    return context;
  }

  #drawPhoto(context) {
    const bitmap = (this.needsFullSize && this.fullSize) || this.preview;
    context.drawImage(bitmap, 0, 0, ...this.#getPhotoSize());
  }

  #drawOverlay(context) {
    if (this.mode === "Photo") return;
    const shape = this.#beginFrame(this.#shape);
    shape.drawImage(this.#labels.mask.canvas, 0, 0);
    const stamp = (operation, x = 0, y = 0) => {
      context.globalCompositeOperation = operation;
      context.drawImage(shape.canvas, x, y);
    };
    const fill = (operation, style) => {
      Object.assign(context, { globalCompositeOperation: operation, fillStyle: style });
      context.fillRect(0, 0, shape.canvas.width, shape.canvas.height);
    };
    context.save();
    context.beginPath();
    context.rect(0, 0, ...this.#getPhotoSize());
    context.clip();
    context.resetTransform();
    if (this.mode === "Mask") {
      stamp("source-over");
      fill("source-atop", "white");
      fill("destination-over", "black");
    } else if (this.mode === "Cut-out") {
      fill("source-over", "#5c636e");
      stamp("destination-out");
    } else {
      // The outline is the mask shifted four ways, less the mask.
      const step = Math.round(1.5 * devicePixelRatio);
      for (const shift of [step, -step]) {
        stamp("source-over", shift, 0);
        stamp("source-over", 0, shift);
      }
      if (this.mode === "Overlay" && !this.state.empty) fill("destination-over", "#0008");
      stamp("destination-out");
    }
    context.restore();
    if (this.showStrokes) {
      context.globalAlpha = 0.7;
      context.drawImage(this.#labels.seeds.canvas, 0, 0);
      for (const { box, kept } of this.state.hands) if (!kept) this.#drawDroppedHand(context, box);
      if (this.state.box) this.#drawBox(context, this.state.box);
    }
  }

  #drawInk(context) {
    Object.assign(context, { lineCap: "round", lineJoin: "round", globalAlpha: 0.7 });
    for (const { tool, points, width, box } of this.marks) {
      if (box) this.#drawBox(context, box);
      if (!points) continue;
      context.beginPath();
      context.moveTo(points[0][0] + 1e-2, points[0][1]); // A path of no length draws nothing.
      for (const point of points) context.lineTo(...point);
      Object.assign(context, { strokeStyle: getColor(tool), lineWidth: width });
      context.stroke();
    }
    if (!this.cursor || this.cursor.tool === "pan") return;
    const { tool, screen, size } = this.cursor;
    const [x, y] = this.toPhoto(screen);
    context.beginPath();
    if (tool === "box") {
      context.moveTo(x, 0);
      context.lineTo(x, this.state.height);
      context.moveTo(0, y);
      context.lineTo(this.state.width, y);
    } else {
      context.arc(x, y, size / 2 / this.scale, 0, 2 * Math.PI);
    }
    this.#strokePath(context, getColor(tool), 1);
  }

  #drawBox(context, [x0, y0, x1, y1]) {
    context.beginPath();
    context.rect(x0, y0, x1 - x0, y1 - y0);
    this.#strokePath(context, getColor("box"), 2);
  }

  #drawDroppedHand(context, [x0, y0, x1, y1]) {
    context.beginPath();
    context.rect(x0, y0, x1 - x0, y1 - y0);
    context.setLineDash([5 / this.scale]);
    this.#strokePath(context, "white", 1);
    context.setLineDash([]);
  }

  /** Stroke the path over a dark edge, so that it shows on any photo. */
  #strokePath(context, style, screenWidth) {
    for (const [strokeStyle, width] of [["#0008", screenWidth + 2], [style, screenWidth]]) {
      Object.assign(context, { strokeStyle, lineWidth: width / this.scale, globalAlpha: 1 });
      context.stroke();
    }
  }
}
