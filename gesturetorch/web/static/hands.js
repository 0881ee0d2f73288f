// A button at each detected hand, which keeps or drops it.

import { clamp } from "./view.js";

export class HandButtons {
  #container = document.getElementById("hands");

  /** `onToggle` receives a hand's index, and whether to keep it. */
  constructor(view, onToggle) {
    Object.assign(this, { view, onToggle });
  }

  render() {
    const hands = (this.view.showStrokes && this.view.state?.hands) || [];
    const buttons = this.#container.children;
    while (buttons.length > hands.length) this.#container.lastChild.remove();
    while (buttons.length < hands.length) this.#container.append(this.#createButton(buttons.length));
    const occupied = [];
    hands.forEach(({ box, kept }, index) => {
      const button = buttons[index];
      button.textContent = `${kept ? "✓" : "+"} Hand ${index + 1}`;
      button.title = kept ? "Drop this hand" : "Keep this hand";
      button.ariaPressed = kept;
      this.#positionButton(button, box, occupied);
    });
  }

  #createButton(index) {
    const button = document.createElement("button");
    button.addEventListener("click", () => this.onToggle(index, button.ariaPressed !== "true"));
    return button;
  }

  /** Center `button` above `box`, inside the stage and clear of the `occupied` positions. */
  #positionButton(button, box, occupied) {
    const { clientWidth, clientHeight } = this.view.stage;
    const [x0, y0] = this.view.toScreen(box.slice(0, 2));
    const [x1, y1] = this.view.toScreen(box.slice(2));
    button.hidden = x1 < 0 || y1 < 0 || x0 > clientWidth || y0 > clientHeight;
    if (button.hidden) return;
    const { offsetWidth: width, offsetHeight: height } = button;
    const left = clamp((x0 + x1 - width) / 2, 0, clientWidth - width);
    let top = Math.max(y0 - height - 8, 0);
    const overlaps = ([x, y]) => Math.abs(x - left) < width && Math.abs(y - top) < height;
    while (occupied.some(overlaps)) top += height + 2;
    occupied.push([left, top]);
    Object.assign(button.style, { left: `${left}px`, top: `${top}px` });
  }
}
