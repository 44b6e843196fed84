// An undirected graph. A node has an `x` and a `y` from 0 to 1, and perhaps a colour as its `paint`.

export const COLOURS = [0, 1, 2, 3];
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

export class Graph {
  nodes = [];
  edges = []; // Pairs of nodes.

  add(node) {
    this.nodes.push(node);
    return node;
  }

  /** Takes a node, with its edges, or an edge. */
  remove(part) {
    this.nodes = this.nodes.filter((node) => node !== part);
    this.edges = this.edges.filter((edge) => edge !== part && !edge.includes(part));
  }

  toggleEdge(a, b) {
    const edge = this.edges.find((each) => each.includes(a) && each.includes(b));
    if (edge) this.remove(edge);
    else this.edges.push([a, b]);
  }

  numberedEdges() {
    const numbers = new Map(this.nodes.map((node, n) => [node, n]));
    return this.edges.map((edge) => edge.map((node) => numbers.get(node)));
  }
}

const anyOf = (list) => list[Math.floor(Math.random() * list.length)];

/** A grid of communities, each a spiral of nodes, with a few edges between neighbouring ones. */
export function randomGraph(columns, rows, size) {
  const graph = new Graph();
  const communities = [];
  for (let cell = 0; cell < columns * rows; cell++) {
    const [column, row] = [cell % columns, Math.floor(cell / columns)];
    const neighbours = [column ? communities[cell - 1] : [], communities[cell - columns] ?? []];
    const [members, outsiders] = [[], neighbours.flat()];
    for (let n = 0; n < size; n++) {
      const [radius, angle] = [0.4 * Math.sqrt((n + 0.5) / size), cell + n * GOLDEN_ANGLE];
      const node = graph.add({
        x: (column + 0.5 + radius * Math.cos(angle)) / columns,
        y: (row + 0.5 + radius * Math.sin(angle)) / rows,
        paint: n % 10 === 2 ? (column + 2 * row) % COLOURS.length : undefined,
      });
      const others = [anyOf(members), anyOf(members), Math.random() < 0.15 && anyOf(outsiders)];
      for (const other of new Set(others)) if (other) graph.edges.push([node, other]);
      members.push(node);
    }
    communities.push(members);
  }
  return graph;
}
