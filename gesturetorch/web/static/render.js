// Update the buttons, status line and messages from the page's state.

import { ConnectionError } from "./api.js";
import { STATUS_LABELS, renderName } from "./list.js";

const HINTS = {
  object: "Paint a stroke on the object. To drag a box, choose Box.",
  background: "Paint a stroke on the background.",
  box: "Drag a box around the object.",
  pan: "Drag to move the photo. To make a mask, choose Object or Box.",
};
const EXACT_HINT = "The exact brush changes only the pixels that you paint.";

export const getElement = (id) => document.getElementById(id);

/** Rewriting equal text would clear a selection, and make a screen reader repeat it. */
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Show `text` in a message element, or hide the element if `text` is empty. */
export function showMessage(id, text) {
  const element = getElement(id);
  element.hidden = !text;
  setText(element.querySelector("span"), text);
}

export function renderPage(page) {
  renderButtons(page);
  renderFooter(page);
  renderMessages(page);
  getElement("stage").ariaBusy = page.controller.busy;
}

function renderButtons({ controller, list, pointer, view }) {
  const { state } = view;
  for (const tool in HINTS) getElement(tool).ariaPressed = tool === pointer.tool;
  getElement("exact").ariaPressed = pointer.exact;
  getElement("strokes").ariaPressed = view.showStrokes;
  getElement("view-name").textContent = view.mode;
  const enabled = {
    undo: state?.canUndo,
    redo: state?.canRedo,
    hand: state,
    clear: state,
    removeBox: state?.box,
    previous: list.current > 0,
    next: list.current < list.names.length - 1,
    nextUnfinished: ![-1, list.current].includes(list.findNextUnfinished()),
    accept: state && controller.canFinish,
    acceptEmpty: controller.canFinish,
    skip: controller.canFinish,
  };
  for (const id in enabled) getElement(id).disabled = !enabled[id];
}

function renderFooter({ controller, list, view }) {
  const { state } = view;
  const index = controller.index < 0 ? list.current : controller.index;
  const status = list.statuses[index];
  renderName(getElement("name"), (document.title = list.names[index] ?? ""));
  getElement("facts").textContent =
    `${index + 1} / ${list.names.length}` + (state ? `, ${state.width}×${state.height}` : "");
  getElement("photo-status").textContent = STATUS_LABELS[status];
  getElement("photo-status").dataset.status = status;
  const [text, failed] = getSaveStatus(controller, state, status);
  setText(getElement("status"), text);
  getElement("status").classList.toggle("failed", failed);
}

/** Return the text of the save indicator, and whether it reports a failure. */
function getSaveStatus(controller, state, status) {
  if (controller.connection.error) {
    return [controller.pendingEditCount || controller.unsaved ? "Not saved" : "Offline", true];
  }
  if (controller.pendingCount) return ["Working…", false];
  if (controller.unsaved) return ["Not saved", true];
  if (controller.error) return ["Failed", true];
  if (controller.stale) return ["Changed elsewhere", true];
  return [state && ["draft", "accepted", "empty"].includes(status) ? "Saved" : "", false];
}

function renderMessages({ controller, list, paths, pointer, view }) {
  const { state } = view;
  const connectionError = controller.connection.error;
  const saveErrors = Object.values(controller.saveErrors);
  showMessage("offline", formatConnectionError(connectionError, controller.pendingEditCount));
  showMessage("error", controller.error === connectionError?.message ? "" : controller.error);
  showMessage("save-error", saveErrors.join("\n"));
  showMessage("notice", controller.notice);
  const isComplete = list.allFinished && !saveErrors.length && !controller.pendingEditCount;
  showMessage("complete", isComplete ? formatSummary(list.counts, paths.masks) : "");
  const isExact = pointer.exact && ["object", "background"].includes(pointer.tool);
  const needsHint = state?.empty && !state.accepted;
  showMessage("hint", needsHint ? (isExact ? EXACT_HINT : HINTS[pointer.tool]) : "");
}

export function formatConnectionError(error, pendingEditCount) {
  if (!(error instanceof ConnectionError)) return error?.message ?? "";
  const advice = pendingEditCount ? " Keep this tab open: your last action is not saved yet." : "";
  return `${error.message} Is it, and any tunnel, still running? Retrying…${advice}`;
}

function formatSummary({ accepted, empty, skipped }, maskDirectory) {
  const counts = Object.entries({ accepted, "accepted as empty": empty, skipped })
    .filter(([, count]) => count)
    .map(([label, count]) => `${count} ${label}`);
  return `All photos are done: ${counts.join(", ")}. The masks are in ${maskDirectory}`;
}
