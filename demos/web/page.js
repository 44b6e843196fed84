// Runs the exported model on the graph, after each edit.

import { Editor } from "./editor.js";
import { COLOURS } from "./graph.js";
import { load } from "./model.js";

const [status, progress, problem] = ["#status", "progress", "#problem"].map((selector) =>
  document.querySelector(selector),
);

const loading = load({
  onProgress: ({ loaded, total }) => Object.assign(progress, { max: total, value: loaded }),
});

async function spread(graph) {
  const run = await loading;
  const nodes = [...graph.nodes];
  const paint = Float32Array.from(nodes.flatMap((node) => COLOURS.map((c) => c === node.paint)));
  const links = Int32Array.from(graph.numberedEdges().flat());

  const started = performance.now();
  const { chances } = await run({ paint, links });
  const time = (performance.now() - started).toFixed(1);

  const [, width] = chances.shape;
  nodes.forEach((node, n) => {
    node.chances = chances.subarray(n * width, (n + 1) * width);
  });
  editor.draw();
  status.textContent = `Nodes: ${nodes.length}. Edges: ${links.length / 2}. The call took ${time} ms.`;
}

/** Without WebGPU, `load` fails with a message that says so. */
function report(error) {
  status.textContent = "";
  problem.textContent = error.message;
}

export const editor = new Editor((graph) => spread(graph).catch(report));
