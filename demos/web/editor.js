// Draws a graph, and lets a mouse, a finger or a keyboard edit it. It knows nothing of the model.

import { COLOURS, Graph, randomGraph } from "./graph.js";

const REACH = 14; // In pixels, as are the next two.
const SHORTEST_DRAG = 5;
const KEY_STEP = 10;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const GRAPHS = {
  small: () => randomGraph(3, 2, 18),
  large: () => randomGraph(10, 5, 60),
  clear: () => new Graph(),
};

const canvas = document.querySelector("canvas");
// The option keeps the drawing on the CPU, so that no call of the model waits behind it.
const context = canvas.getContext("2d", { willReadFrequently: true });
const palette = COLOURS.map((colour) => {
  const label = document.querySelector(`[name=tool][value="${colour}"]`).parentElement;
  return { name: label.textContent.trim(), style: label.style.color };
});

const clamped = (fraction) => Math.min(Math.max(fraction, 0), 1);

function distanceToSegment([x, y], [x0, y0], [x1, y1]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = clamped(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy) || 0);
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}

/** A node's likeliest colour, unless all are as likely. */
function answerOf({ chances = [] }) {
  const chance = Math.max(...chances);
  return chance > Math.min(...chances) ? { ...palette[chances.indexOf(chance)], chance } : null;
}

export class Editor {
  cursor = { x: 0.5, y: 0.5 };
  size = [1, 1];
  selected; // The first end of a new edge.
  press; // Where a pointer went down, and on which node.

  /** `onEdit` gets the graph at first, and whenever its nodes, edges or paint have changed. */
  constructor(onEdit) {
    this.onEdit = onEdit;
    for (const [id, make] of Object.entries(GRAPHS)) {
      document.getElementById(id).addEventListener("click", () => this.show(make()));
    }
    for (const type of ["pointerdown", "pointermove", "pointerup", "keydown", "focus", "blur"]) {
      canvas.addEventListener(type, (event) => {
        if (event.isPrimary === false) return; // A second finger.
        this[type]?.(event);
        const isHover = type === "pointermove" && !this.press;
        if (isHover) this.describe();
        else this.draw();
      });
    }
    new ResizeObserver(() => {
      this.size = [canvas.clientWidth, canvas.clientHeight];
      [canvas.width, canvas.height] = this.size.map((length) => length * devicePixelRatio);
      this.draw();
    }).observe(canvas);
    this.show(GRAPHS.small());
  }

  show(graph) {
    [this.graph, this.selected] = [graph, undefined];
    this.onEdit(graph);
    this.draw();
  }

  pixelOf = ({ x, y }) => [x * this.size[0], y * this.size[1]];

  moveCursor(x, y) {
    this.cursor = { x: clamped(x / this.size[0]), y: clamped(y / this.size[1]) };
  }

  /** The one of these nodes or edges that is nearest to the cursor, if any is in reach. */
  nearest(parts) {
    let [found, least] = [undefined, REACH];
    for (const part of parts) {
      const ends = Array.isArray(part) ? part : [part, part];
      const distance = distanceToSegment(...[this.cursor, ...ends].map(this.pixelOf));
      if (distance < least) [found, least] = [part, distance];
    }
    return found;
  }

  tap(tool = document.querySelector("[name=tool]:checked").value) {
    const { graph, selected } = this;
    const node = this.nearest(graph.nodes);
    this.selected = undefined;
    if (tool === "erase") {
      graph.remove(node ?? this.nearest(graph.edges));
    } else if (tool === "link") {
      const end = node ?? graph.add({ ...this.cursor });
      if (!selected) this.selected = end;
      else if (selected !== end) graph.toggleEdge(selected, end);
    } else if (node) {
      node.paint = node.paint === Number(tool) ? undefined : Number(tool);
    } else {
      graph.add({ ...this.cursor });
    }
    this.onEdit(graph);
  }

  pointerdown(event) {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    this.moveCursor(event.offsetX, event.offsetY);
    this.press = { x: event.offsetX, y: event.offsetY, node: this.nearest(this.graph.nodes) };
  }

  pointermove({ offsetX: x, offsetY: y, pointerId }) {
    const { press } = this;
    this.moveCursor(x, y);
    if (!press || !canvas.hasPointerCapture(pointerId)) return;
    press.isDrag ||= Math.hypot(x - press.x, y - press.y) > SHORTEST_DRAG;
    if (press.isDrag && press.node) Object.assign(press.node, this.cursor);
  }

  pointerup() {
    if (this.press && !this.press.isDrag) this.tap();
    this.press = undefined;
  }

  keydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [{ key }, { nodes }] = [event, this.graph];
    const node = this.nearest(nodes);
    if (key in ARROWS) {
      this.moveCursor(...this.pixelOf(this.cursor).map((at, n) => at + KEY_STEP * ARROWS[key][n]));
      if (event.shiftKey && node) Object.assign(node, this.cursor);
    } else if (/^[np]$/i.test(key)) {
      const place = nodes.indexOf(node);
      const next = /n/i.test(key) ? (place + 1) % nodes.length : Math.max(place, 0) - 1;
      const { x, y } = nodes.at(next) ?? this.cursor;
      this.cursor = { x, y };
    } else if (key === "Enter" || key === " ") {
      this.tap();
    } else if (key === "Delete" || key === "Backspace") {
      this.tap("erase");
    } else {
      return;
    }
    event.preventDefault();
  }

  /** It draws once in a frame, however many events and answers have come. */
  draw() {
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => {
      this.render();
      this.describe();
    });
  }

  render() {
    const { nodes, edges } = this.graph;
    const radius = Math.min(10, 0.2 * Math.sqrt((this.size[0] * this.size[1]) / nodes.length));
    const disc = (place, size, style, opacity = 1) => {
      Object.assign(context, { fillStyle: style, globalAlpha: opacity });
      context.beginPath();
      context.arc(...this.pixelOf(place), size, 0, 2 * Math.PI);
      context.fill();
    };
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { strokeStyle: "#aab3c0", lineWidth: radius / 8 });
    for (const [a, b] of edges) {
      context.beginPath();
      context.moveTo(...this.pixelOf(a));
      context.lineTo(...this.pixelOf(b));
      context.stroke();
    }
    if (this.selected) disc(this.selected, radius + 10, "#f0c000");
    for (const node of nodes) {
      const answer = answerOf(node);
      if (node.paint !== undefined) disc(node, 1.6 * radius, palette[node.paint].style);
      disc(node, 1.2 * radius, "white");
      disc(node, radius, answer?.style ?? "#c3c9d2", answer?.chance);
    }
    if (canvas.matches(":focus-visible")) disc(this.cursor, REACH, "black", 0.3);
  }

  /** The answer at the cursor in words, for those who cannot tell it from the picture. */
  describe() {
    const node = this.nearest(this.graph.nodes);
    const output = document.querySelector("output");
    const answer = node && answerOf(node);
    const words = answer ? `${answer.name}, ${Math.round(100 * answer.chance)}%` : "no colour";
    const text = node ? `Node ${this.graph.nodes.indexOf(node) + 1}: ${words}.` : "";
    if (output.value !== text) output.value = text;
  }
}
