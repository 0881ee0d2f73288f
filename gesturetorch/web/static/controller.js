// Open photos and send edits. Operations run one at a time, in the order they were requested.

import * as api from "./api.js";
import { Connection } from "./connection.js";

// Accept and Skip are ignored for this long after either, so a double tap finishes one photo.
const FINISH_COOLDOWN_MS = 400;
const CONFLICT_NOTICE =
  "This photo was changed in another tab or program, so your last action was not applied. " +
  "The current version is shown.";

export class Controller {
  /** The photo in the view. It lags behind `list.current` while the next one loads. */
  index = -1;
  pendingCount = 0;
  /** The pending operations that change files. */
  pendingEditCount = 0;
  /** Whether the heartbeat has found that the view is out of date. */
  stale = false;
  error = "";
  notice = "";
  /** Messages by photo index, for edits that the server holds but could not write. */
  saveErrors = {};
  #queue = Promise.resolve();
  /** Incremented to cancel the queued operations. */
  #generation = 0;
  /** Incremented by every operation, so that a heartbeat that overlaps one is discarded. */
  #operationCount = 0;
  #finishing = false;
  #coolingDown = false;
  #fullSizeRequestedFor = null;

  constructor(view, list, onChange) {
    Object.assign(this, { view, list, onChange, connection: new Connection(onChange) });
    this.connection.startHeartbeat((options) => this.#poll(options));
  }

  get busy() {
    return this.pendingCount > 0 || this.#coolingDown;
  }

  get canFinish() {
    return this.index === this.list.current && !this.#finishing && !this.#coolingDown;
  }

  get unsaved() {
    return this.index in this.saveErrors;
  }

  openPhoto(index) {
    const upToDate = index === this.list.current && this.view.state && !this.stale;
    if (!(index in this.list.names) || upToDate) return;
    this.list.select(index);
    // A held arrow key may have passed this photo by the time the operation starts.
    this.#enqueue(() => index === this.list.current && this.#load(index));
  }

  /** Edit the photo in the view. `mark` stays drawn until the response replaces it. */
  sendEdit(action, body = {}, mark = null) {
    const removeMark = () => {
      this.view.marks.delete(mark);
      this.view.redraw("ink");
    };
    if (!this.view.state || this.index !== this.list.current || this.#finishing) removeMark();
    else this.#enqueueEdit(() => this.#edit(action, body)).then(removeMark);
  }

  /** Accept the mask, and advance only once it is on disk. */
  acceptMask(allowEmpty) {
    if (!this.view.state) return;
    this.#finish(async () => {
      await this.#edit("accept", { allow_empty: allowEmpty });
      return this.view.state.accepted && !this.unsaved;
    });
  }

  skipPhoto() {
    this.#finish(async () => {
      const { status } = await this.#post(`photos/${this.index}/skip`);
      this.list.setStatus(this.index, status);
      return true;
    });
  }

  retrySaves() {
    this.#enqueue(async () => {
      this.saveErrors = (await this.#post("save")).saveErrors;
      await this.#loadStatuses();
    });
  }

  /** Pick up the work of other tabs and servers. */
  refreshStatuses() {
    const operationCount = this.#operationCount;
    api.getJson("photos").then(
      ({ statuses }) => {
        if (operationCount === this.#operationCount) this.list.setStatuses(statuses);
        this.onChange();
      },
      () => {}, // The heartbeat reports a lost connection.
    );
  }

  /** Fetch the photo at full size, if the zoom needs more pixels than the preview has. */
  async loadFullSize() {
    const { view } = this;
    const { preview } = view;
    if (!view.needsFullSize || this.#fullSizeRequestedFor === preview) return;
    this.#fullSizeRequestedFor = preview;
    const bitmap = await api.getPhotoBitmap(this.index, "full").catch(() => null);
    if (!bitmap) this.#fullSizeRequestedFor = null;
    if (view.preview !== preview) return bitmap?.close();
    view.fullSize = bitmap;
    view.redraw("photo");
  }

  #post(path, body) {
    return this.connection.sendWithRetry((options) => api.postJson(path, body, options));
  }

  async #load(index) {
    let state = null;
    let preview = null;
    try {
      [state, preview] = await this.connection.sendWithRetry((options) =>
        Promise.all([
          api.getJson(`photos/${index}`, options).then(api.decodePatches),
          api.getPhotoBitmap(index, "preview", options),
        ]),
      );
    } catch (error) {
      this.error = error.message;
    }
    Object.assign(this, { index, stale: false });
    this.view.open(state, preview);
    if (state) this.#applyState(state);
    // Prefetch into the browser's cache. An error is reported when that photo is opened.
    if (index + 1 in this.list.names) api.getPhotoBlob(index + 1, "preview").catch(() => {});
  }

  async #loadStatuses() {
    const listing = await this.connection.sendWithRetry((options) => api.getJson("photos", options));
    this.list.setStatuses(listing.statuses);
  }

  async #edit(action, body) {
    const request = { ...body, revision: this.view.state.revision, request_id: crypto.randomUUID() };
    const state = await this.#post(`photos/${this.index}/${action}`, request);
    this.view.update(await api.decodePatches(state));
    this.#applyState(state);
  }

  #applyState({ status, saveErrors, notice }) {
    Object.assign(this, { saveErrors, notice: notice ?? "", stale: false });
    this.list.setStatus(this.index, status);
  }

  /** Run `operation`, and open another photo if it returns true. */
  #finish(operation) {
    if (!this.canFinish) return;
    this.#finishing = this.#coolingDown = true;
    setTimeout(() => {
      this.#coolingDown = false;
      this.onChange();
    }, FINISH_COOLDOWN_MS);
    const finishAndAdvance = async () => {
      if (!(await operation()) || this.index !== this.list.current) return;
      const isLast = !(this.index + 1 in this.list.names);
      if (isLast || this.list.findNextUnfinished() < 0) await this.#loadStatuses();
      const unfinished = this.list.findNextUnfinished();
      if (unfinished < 0 || this.index !== this.list.current) return;
      this.list.select(isLast ? unfinished : this.index + 1);
      await this.#load(this.list.current);
    };
    this.#enqueueEdit(finishAndAdvance, () => (this.#finishing = false));
  }

  #enqueueEdit(operation, onSettled) {
    this.pendingEditCount++;
    return this.#enqueue(operation, () => {
      this.pendingEditCount--;
      onSettled?.();
    });
  }

  #enqueue(operation, onSettled) {
    const generation = this.#generation;
    this.pendingCount++;
    this.#operationCount++;
    this.error = this.notice = "";
    this.onChange();
    this.#queue = this.#queue
      .then(() => generation === this.#generation && operation())
      .catch((error) => this.#handleError(error))
      .finally(() => {
        this.pendingCount--;
        this.#operationCount++;
        onSettled?.();
        this.onChange();
      });
    return this.#queue;
  }

  /** Later operations assumed that this one would succeed, so they are cancelled. */
  async #handleError(error) {
    if (error instanceof api.ConflictError) {
      await this.#load(this.index);
      this.notice = CONFLICT_NOTICE;
    } else {
      this.error = error.message;
    }
    this.#generation++;
    this.list.select(this.index);
  }

  async #poll(options) {
    const { index } = this;
    const [operationCount, wasIdle] = [this.#operationCount, this.pendingCount === 0];
    const hadSaveErrors = Object.keys(this.saveErrors).length > 0;
    if (wasIdle && hadSaveErrors) await api.postJson("save");
    const path = `photos/${Math.max(index, 0)}/status?revision=${this.view.state?.revision ?? ""}`;
    const { stale, status, saveErrors } = await api.getJson(path, options);
    if (!wasIdle || operationCount !== this.#operationCount) return;
    const savedCount = Object.keys(this.saveErrors).filter((key) => !(key in saveErrors)).length;
    Object.assign(this, { saveErrors, stale: stale && Boolean(this.view.state) });
    this.list.setStatus(index, status);
    if (savedCount) this.refreshStatuses();
  }
}
