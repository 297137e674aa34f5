// Which stretch of the drawing is in view.
//
// In the state, `zoom` is the scale, and `at` is where the middle of the chosen part's top edge
// stands in the canvas, as in "420,180". So a part stays in its place while it unfolds.

import { onScrollByReader } from "report/page/kept-scroll.js";
import { change, keep } from "report/page/route.js";

const [SMALLEST, LARGEST] = [0.02, 2];
const MARGIN = 48;
const HOME_SHARE = 0.3;
/** A click that slips by less than this many pixels is no drag. */
const SLIP = 4;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

export class Camera {
  #canvas;
  #quietly;
  #drawing;
  #anchor;
  #zoom = 1;

  constructor(canvas) {
    this.#canvas = canvas;
    this.#quietly = onScrollByReader(canvas, () => keep({ at: this.placeOf(this.#anchor) }));
    canvas.addEventListener("mousedown", (event) => this.#drag(event));
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  show(drawing, anchor, { zoom, at }) {
    [this.#drawing, this.#anchor] = [drawing, anchor];
    this.#zoom = clamp(Number(zoom) || 1, SMALLEST, LARGEST);
    const canvas = this.#canvas;
    const home = [canvas.clientWidth / 2, canvas.clientHeight * HOME_SHARE];
    const [x, y] = at?.split(",").map(Number) ?? home;
    this.#quietly(() => {
      drawing.style.scale = this.#zoom;
      drawing.parentElement.style.width = `${drawing.offsetWidth * this.#zoom}px`;
      drawing.parentElement.style.height = `${drawing.offsetHeight * this.#zoom}px`;
      const [left, top] = this.#pointOf(anchor);
      canvas.scrollBy(left - x, top - y);
    });
  }

  /** The `at` that leaves everything where it is, if this node becomes the chosen one. */
  placeOf(node) {
    return this.#pointOf(node).join();
  }

  /** The `at` that brings a node into view with the least movement. */
  placeInView(node) {
    const { clientWidth, clientHeight } = this.#canvas;
    const [x, y] = this.#pointOf(node);
    const reach = Math.min(node.getBoundingClientRect().width + MARGIN, clientWidth) / 2;
    const place = [
      clamp(x, reach, clientWidth - reach),
      clamp(y, MARGIN, clientHeight - 2 * MARGIN),
    ];
    return place.map(Math.round).join();
  }

  /** What is at the `centre` of the canvas stays there. */
  zoomBy(factor, centre = [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2]) {
    const zoom = Number(clamp(this.#zoom * factor, SMALLEST, LARGEST).toPrecision(3));
    const at = this.#pointOf(this.#anchor).map((value, axis) =>
      Math.round(centre[axis] + ((value - centre[axis]) * zoom) / this.#zoom),
    );
    change({ zoom: zoom === 1 ? null : zoom, at: at.join() }, { replace: true });
  }

  /** From full size to the whole drawing, and from any other scale back. */
  toggleWhole() {
    if (this.#zoom !== 1) return change({ zoom: null, at: null }, { replace: true });
    const [canvas, drawing] = [this.#canvas, this.#drawing];
    const [across, down] = [canvas.clientWidth - MARGIN, canvas.clientHeight - MARGIN];
    this.zoomBy(Math.min(across / drawing.offsetWidth, down / drawing.offsetHeight, 1));
  }

  #pointOf(node) {
    const [box, frame] = [node, this.#canvas].map((each) => each.getBoundingClientRect());
    return [box.x + box.width / 2 - frame.x, box.y - frame.y].map(Math.round);
  }

  /** A pinch on a touchpad arrives as a wheel with Ctrl. */
  #onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { x, y } = this.#canvas.getBoundingClientRect();
    const factor = Math.exp(-clamp(event.deltaY, -25, 25) / 100);
    this.zoomBy(factor, [event.clientX - x, event.clientY - y]);
  }

  #drag(press) {
    const canvas = this.#canvas;
    const isOutside = press.offsetX >= canvas.clientWidth || press.offsetY >= canvas.clientHeight;
    const isOnScrollbar = press.target === canvas && isOutside;
    if (press.button || isOnScrollbar) return;
    const listening = new AbortController();
    const [left, top] = [canvas.scrollLeft + press.clientX, canvas.scrollTop + press.clientY];
    const onMove = ({ clientX, clientY }) => {
      if (Math.hypot(clientX - press.clientX, clientY - press.clientY) >= SLIP) {
        // The drawing then takes no clicks, so the release chooses nothing.
        canvas.classList.add("dragged");
      }
      if (canvas.matches(".dragged")) canvas.scrollTo(left - clientX, top - clientY);
    };
    const onRelease = () => {
      listening.abort();
      canvas.classList.remove("dragged");
    };
    addEventListener("mousemove", onMove, listening);
    addEventListener("mouseup", onRelease, listening);
  }
}
