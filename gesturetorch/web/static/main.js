// Wire the page together: the commands, and their keys and buttons.

import * as api from "./api.js";
import { Connection } from "./connection.js";
import { Controller } from "./controller.js";
import { HandButtons } from "./hands.js";
import { getKeyName, isHandledByTarget } from "./keys.js";
import { PhotoList } from "./list.js";
import { OTHER_BRUSH, Pointer } from "./pointer.js";
import { formatConnectionError, getElement, renderPage, showMessage } from "./render.js";
import { VIEWS, View } from "./view.js";

const PAN_STEP = 80;
// Brushes up to this many screen pixels wide correct the mask only near the stroke.
const MAX_FINE_SIZE = 6;
const NO_REPEAT_COMMANDS = ["accept", "acceptEmpty", "skip", "hand", "clear"];

const startup = new Connection(() => showMessage("offline", formatConnectionError(startup.error)));
const { names, statuses, paths } = await startup
  .sendWithRetry((options) => api.getJson("photos", options))
  .catch((error) => {
    if (!startup.error) showMessage("error", error.message);
    throw error;
  });

const list = new PhotoList(names, statuses, (index) => {
  document.body.classList.remove("list-open");
  controller.openPhoto(index);
});
const view = new View(getElement("stage"), () => {
  getElement("zoom").textContent = `${Math.round(view.scale * 100)}%`;
  handButtons.render();
  controller.loadFullSize();
});
const pointer = new Pointer(getElement("stage"), view, sendMark);
const controller = new Controller(view, list, render);
const handButtons = new HandButtons(view, (index, kept) => {
  controller.sendEdit("keep", { hand_index: index, kept });
});

// Each command's keys and action. A button whose ID is the command's name runs it too.
const COMMANDS = {
  object: [["f", "1"], () => pointer.set({ tool: "object" })],
  background: [["b", "2"], () => pointer.set({ tool: "background" })],
  box: [["r", "3"], () => pointer.set({ tool: "box" })],
  pan: [["p", "4"], () => pointer.set({ tool: "pan" })],
  swapBrush: [["x"], () => pointer.set({ tool: OTHER_BRUSH[pointer.tool] ?? "object" })],
  exact: [["e"], () => pointer.set({ exact: !pointer.exact })],
  smaller: [["[", ","], () => setBrushSize(Math.floor(pointer.size / 1.25))],
  larger: [["]", "."], () => setBrushSize(Math.ceil(pointer.size * 1.25))],
  cancel: [["escape"], () => pointer.cancel()],
  removeBox: [
    ["delete", "backspace"],
    () => view.state?.box && controller.sendEdit("box", { box: null }),
  ],
  undo: [["z", "ctrl+z"], () => controller.sendEdit("undo")],
  redo: [["y", "shift+z", "ctrl+y", "ctrl+shift+z"], () => controller.sendEdit("redo")],
  hand: [["h"], () => controller.sendEdit("hand")],
  clear: [["c"], () => controller.sendEdit("clear")],
  zoomIn: [["+", "="], () => view.zoom(1.5, pointer.screen ?? undefined)],
  zoomOut: [["-"], () => view.zoom(1 / 1.5, pointer.screen ?? undefined)],
  fit: [["0"], () => view.fit()],
  panLeft: [["shift+arrowleft"], () => view.pan([PAN_STEP, 0])],
  panRight: [["shift+arrowright"], () => view.pan([-PAN_STEP, 0])],
  panUp: [["shift+arrowup"], () => view.pan([0, PAN_STEP])],
  panDown: [["shift+arrowdown"], () => view.pan([0, -PAN_STEP])],
  view: [["v"], () => setView({ mode: VIEWS[(VIEWS.indexOf(view.mode) + 1) % VIEWS.length] })],
  strokes: [["s"], () => setView({ showStrokes: !view.showStrokes })],
  previous: [["a", "arrowleft", "arrowup"], () => controller.openPhoto(list.current - 1)],
  next: [["d", "arrowright", "arrowdown"], () => controller.openPhoto(list.current + 1)],
  nextUnfinished: [["n"], () => controller.openPhoto(list.findNextUnfinished())],
  accept: [["enter"], () => controller.acceptMask(false)],
  acceptEmpty: [["shift+enter"], () => view.state?.empty && controller.acceptMask(true)],
  skip: [["k"], () => controller.skipPhoto()],
  retry: [[], () => controller.retrySaves()],
  dismiss: [[], () => (controller.notice = "")],
  toggleList: [[], () => document.body.classList.toggle("list-open")],
  help: [["?"], () => getElement("keys").showModal()],
  closeHelp: [[], () => getElement("keys").close()],
};
const COMMAND_BY_KEY = new Map(
  Object.entries(COMMANDS).flatMap(([name, [keys]]) => keys.map((key) => [key, name])),
);

function runCommand(name) {
  COMMANDS[name][1]();
  render();
}

function sendMark(mark) {
  if (mark.box) return controller.sendEdit("box", { box: mark.box }, mark);
  const stroke = {
    // The editor's whole coordinates are the centers of pixels.
    points: mark.points.map((point) => point.map((value) => value - 0.5)),
    width: mark.width,
    foreground: mark.tool === "object",
    mode: pointer.exact ? "exact" : pointer.size <= MAX_FINE_SIZE ? "fine" : "auto",
  };
  controller.sendEdit("stroke", stroke, mark);
}

function setBrushSize(size) {
  getElement("size").value = size;
  pointer.set({ size: getElement("size").valueAsNumber });
}

function setView(settings) {
  Object.assign(view, settings);
  view.redraw("overlay");
}

let renderedIndex = -1;

function render() {
  renderPage({ controller, list, paths, pointer, view });
  handButtons.render();
  if (controller.index !== renderedIndex) {
    renderedIndex = controller.index;
    history.replaceState(null, "", `#${renderedIndex + 1}`);
  }
}

function getLinkedIndex() {
  return Number(location.hash.slice(1)) - 1;
}

addEventListener("keydown", (event) => {
  const key = getKeyName(event);
  const command = COMMAND_BY_KEY.get(key);
  if (getElement("keys").open || isHandledByTarget(event, key) || !(key === " " || command)) return;
  event.preventDefault();
  if (key === " ") pointer.set({ spaceHeld: true });
  else if (!(event.repeat && NO_REPEAT_COMMANDS.includes(command))) runCommand(command);
});
addEventListener("keyup", (event) => event.key === " " && pointer.set({ spaceHeld: false }));
addEventListener("blur", () => pointer.set({ spaceHeld: false }));
addEventListener("focus", () => controller.refreshStatuses());
addEventListener("hashchange", () => controller.openPhoto(getLinkedIndex()));
// A clicked button takes no focus, so that Enter and Space keep their meaning.
addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
addEventListener("beforeunload", (event) => {
  const hasSaveErrors = Object.keys(controller.saveErrors).length > 0;
  if (controller.pendingEditCount || hasSaveErrors) event.preventDefault();
});
getElement("size").addEventListener("input", (event) => setBrushSize(event.target.value));
for (const name in COMMANDS) {
  getElement(name)?.addEventListener("click", (event) => {
    if (!(event.detail > 1 && NO_REPEAT_COMMANDS.includes(name))) runCommand(name);
  });
}
for (const kind in paths) getElement(`${kind}-path`).textContent = paths[kind];

const linkedIndex = getLinkedIndex();
controller.openPhoto(linkedIndex in names ? linkedIndex : Math.max(list.findNextUnfinished(), 0));
