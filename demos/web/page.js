import { load } from "./model.js";

const SIDE = 8;
const FINE = 32; // The training digits were 32 dots high, and counted in blocks of 4 by 4.
const FINE_WIDTH = 20; // About as wide as the widest of them.
const FINE_PEN = 5.5;
const FULL_INK = 16;

const [pad, graph, status, prediction, chances] = [
  "pad",
  "graph",
  "status",
  "prediction",
  "chances",
].map((id) => document.getElementById(id));
let strokes = [];
let latest = 0; // Only the newest drawing's answer is shown.

function trace(context, width, place = (point) => point) {
  Object.assign(context, { lineWidth: width, lineCap: "round", lineJoin: "round" });
  context.beginPath();
  for (const stroke of strokes) {
    context.moveTo(...place(stroke[0]));
    for (const point of stroke) context.lineTo(...place(point));
  }
  context.stroke();
}

/** The inked pixels of the drawing, once it is scaled and centred as the training digits were. */
function inkedPixels() {
  if (!strokes.length) return [];
  const [across, down] = [0, 1].map((axis) => {
    const values = strokes.flat().map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    return { middle: (low + high) / 2, size: Math.max(high - low, 1) };
  });
  const scaleY = (FINE - FINE_PEN) / down.size;
  const scaleX = Math.min(scaleY, (FINE_WIDTH - FINE_PEN / 2) / across.size);
  const context = new OffscreenCanvas(FINE, FINE).getContext("2d");
  trace(context, FINE_PEN, ([x, y]) => [
    FINE / 2 + (x - across.middle) * scaleX,
    FINE / 2 + (y - down.middle) * scaleY,
  ]);
  const { data } = context.getImageData(0, 0, FINE, FINE);
  const pixels = Array.from({ length: SIDE * SIDE }, (_, n) => {
    return { row: Math.floor(n / SIDE), column: n % SIDE, ink: 0 };
  });
  const block = (dot) => Math.floor((dot * SIDE) / FINE);
  for (let dot = 0; dot < FINE * FINE; dot++) {
    const isInked = data[4 * dot + 3] > 127;
    if (isInked) pixels[block(Math.floor(dot / FINE)) * SIDE + block(dot % FINE)].ink += 1;
  }
  return pixels.filter((pixel) => pixel.ink);
}

/** The pairs of nodes that share a side or a corner, in both directions. */
function touching(nodes) {
  const near = (a, b) => a !== b && Math.hypot(a.row - b.row, a.column - b.column) < 1.5;
  return nodes.flatMap((a, i) => nodes.flatMap((b, j) => (near(a, b) ? [[i, j]] : [])));
}

function drawGraph(nodes, edges) {
  const context = graph.getContext("2d");
  const centre = ({ row, column }) => [column, row].map((n) => ((n + 0.5) * graph.width) / SIDE);
  context.reset();
  Object.assign(context, { strokeStyle: "#b9c2cf", fillStyle: "#1f62c4" });
  for (const [source, target] of edges) {
    context.moveTo(...centre(nodes[source]));
    context.lineTo(...centre(nodes[target]));
  }
  context.stroke();
  for (const node of nodes) {
    context.beginPath();
    context.arc(...centre(node), 2 + (9 * node.ink) / FULL_INK, 0, 2 * Math.PI);
    context.fill();
  }
}

/** The model's inputs, padded to their fixed sizes with ids of -1. */
function padded(run, nodes, edges) {
  const [[mostNodes], [, mostEdges]] = run.inputs.map((input) => input.shape);
  const features = new Float32Array(3 * mostNodes);
  const centred = (n) => (2 * n) / (SIDE - 1) - 1;
  features.set(nodes.flatMap((x) => [centred(x.row), centred(x.column), x.ink / FULL_INK]));
  const edgeList = new Int32Array(2 * mostEdges).fill(-1);
  for (const end of [0, 1])
    edgeList.set(
      edges.map((edge) => edge[end]),
      end * mostEdges,
    );
  return [features, edgeList, new Int32Array(mostNodes).fill(-1).fill(0, 0, nodes.length)];
}

async function classify(run) {
  const [turn, nodes] = [++latest, inkedPixels()];
  const edges = touching(nodes);
  drawGraph(nodes, edges);
  const [found] = nodes.length ? await run(...padded(run, nodes, edges)) : [[]];
  if (turn !== latest) return;
  prediction.value = nodes.length ? found.indexOf(Math.max(...found)) : "";
  chances.querySelectorAll("meter").forEach((meter, digit) => {
    meter.value = found[digit] ?? 0;
  });
  status.textContent = nodes.length
    ? `${nodes.length} nodes and ${edges.length} edges.`
    : "Draw a digit. Each inked pixel becomes a node, linked to those that it touches.";
}

function drawPad() {
  const context = pad.getContext("2d");
  context.reset();
  trace(context, 18);
}

function report(error) {
  status.textContent = error.message;
}

function start(run) {
  const update = () => classify(run).catch(report);
  const extend = (event) => {
    strokes.at(-1).push([event.offsetX, event.offsetY]);
    drawPad();
  };
  pad.addEventListener("pointerdown", (event) => {
    pad.setPointerCapture(event.pointerId);
    strokes.push([]);
    extend(event);
  });
  pad.addEventListener("pointermove", (event) => {
    if (pad.hasPointerCapture(event.pointerId) && strokes.length) extend(event);
  });
  pad.addEventListener("pointerup", update);
  document.getElementById("clear").addEventListener("click", () => {
    strokes = [];
    drawPad();
    update();
  });
  update();
}

for (let digit = 0; digit < 10; digit++) {
  const label = chances.appendChild(document.createElement("label"));
  label.append(`${digit}`, document.createElement("meter"));
}
load().then(start, report);
