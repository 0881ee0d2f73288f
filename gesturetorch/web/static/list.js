// The photo list. Only the visible rows exist in the DOM, so it scrolls at any length.

const ROW_HEIGHT = 28;
// A long name is shortened before these last characters, which usually tell photos apart.
const NAME_TAIL_LENGTH = 12;

export const STATUS_LABELS = {
  pending: "Not accepted",
  draft: "Draft",
  accepted: "Accepted",
  empty: "Accepted as empty",
  skipped: "Skipped",
};

const isUnfinished = (status) => status === "pending" || status === "draft";

/** Fill `element` with `name`, split so that CSS can put an ellipsis in its middle. */
export function renderName(element, name) {
  if (element.textContent === name) return;
  const characters = [...name];
  const parts = [characters.slice(0, -NAME_TAIL_LENGTH), characters.slice(-NAME_TAIL_LENGTH)];
  const spans = parts.map((part) =>
    Object.assign(document.createElement("span"), { textContent: part.join("") }),
  );
  element.classList.add("file-name");
  element.title = name;
  element.replaceChildren(...spans);
}

export class PhotoList {
  current = -1;
  /** The number of photos with each status. */
  counts = {};
  #pane = document.getElementById("list");
  #rows = document.getElementById("rows");

  constructor(names, statuses, onSelect) {
    Object.assign(this, { names, onSelect });
    this.#rows.style.height = `${names.length * ROW_HEIGHT}px`;
    this.#rows.style.setProperty("--row-height", `${ROW_HEIGHT}px`);
    this.#pane.addEventListener("scroll", () => this.#renderRows());
    new ResizeObserver(() => this.select(this.current)).observe(this.#pane);
    this.setStatuses(statuses);
  }

  get allFinished() {
    return this.counts.pending + this.counts.draft === 0;
  }

  select(index) {
    this.current = index;
    const minScroll = (index + 2) * ROW_HEIGHT - this.#pane.clientHeight;
    const maxScroll = (index - 1) * ROW_HEIGHT;
    this.#pane.scrollTop = Math.min(Math.max(this.#pane.scrollTop, minScroll), maxScroll);
    this.#renderRows();
  }

  setStatus(index, status) {
    if (this.statuses[index] !== status) this.setStatuses(this.statuses.with(index, status));
  }

  setStatuses(statuses) {
    // Replacing the rows between a press and its release would drop the click.
    if (this.statuses?.every((status, index) => status === statuses[index])) return;
    this.statuses = statuses;
    for (const status in STATUS_LABELS) this.counts[status] = 0;
    for (const status of statuses) this.counts[status]++;
    const { accepted, empty, skipped } = this.counts;
    document.getElementById("tally").textContent =
      `${accepted + empty} of ${statuses.length} done` + (skipped ? `, ${skipped} skipped` : "");
    const progress = { max: statuses.length, value: accepted + empty + skipped };
    Object.assign(document.getElementById("progress"), progress);
    this.#renderRows();
  }

  /** Return the index of the first unfinished photo after the current one, wrapping around, or -1. */
  findNextUnfinished() {
    const later = this.statuses.findIndex((status, i) => i > this.current && isUnfinished(status));
    return later >= 0 ? later : this.statuses.findIndex(isUnfinished);
  }

  #renderRows() {
    const first = Math.max(Math.floor(this.#pane.scrollTop / ROW_HEIGHT) - 10, 0);
    const rowCount = Math.ceil(this.#pane.clientHeight / ROW_HEIGHT) + 20;
    const names = this.names.slice(first, first + rowCount);
    this.#rows.replaceChildren(...names.map((name, offset) => this.#createRow(name, first + offset)));
  }

  #createRow(name, index) {
    const row = document.createElement("button");
    renderName(row, name);
    row.title = row.ariaLabel = `${name}: ${STATUS_LABELS[this.statuses[index]]}`;
    row.tabIndex = -1;
    row.style.top = `${index * ROW_HEIGHT}px`;
    row.dataset.status = this.statuses[index];
    row.ariaCurrent = index === this.current;
    row.addEventListener("click", () => this.onSelect(index));
    return row;
  }
}
