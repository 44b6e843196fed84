// Reads the weights' file as it arrives. It is a length, a header in JSON, and the data.

import { PLAN } from "./plan.js";

/** @import { Weight } from "./plan.js" */
/** @typedef {string | URL | ArrayBuffer | Uint8Array} Source */
/** @typedef {(weight: Weight, bytes: Uint8Array) => void} Receiver */
/** @typedef {(progress: {loaded: number, total: number}) => void} Progress */

const LONGEST_HEADER = 100e6; // The format's own limit.

/** @type {(source: Source | undefined, receive: Receiver, onProgress?: Progress) => Promise<void>} */
export async function readWeights(source, receive, onProgress) {
  /** @type {(name: string) => ReturnType<typeof opened>} */
  const beside = (name) => opened(new URL(name, import.meta.url));
  // An export that was killed among its last steps has left the weights under a spare name.
  const { file, header } = await (source === undefined
    ? beside("model.safetensors").catch((error) =>
        beside(`model.${PLAN.mark}.incoming`).catch(() => Promise.reject(error)),
      )
    : opened(source));
  const total = PLAN.weights.reduce((sum, weight) => sum + weight.bytes, 0);
  let loaded = 0;
  /** @type {(weight: Weight) => number} */
  const start = (weight) => header[weight.name].data_offsets[0];
  try {
    onProgress?.({ loaded, total });
    for (const weight of [...PLAN.weights].sort((a, b) => start(a) - start(b))) {
      const bytes = await file.take(weight.bytes, (count) => {
        loaded += count;
        onProgress?.({ loaded, total });
      });
      receive(weight, bytes);
    }
  } finally {
    file.close();
  }
}

/** @type {(reason: unknown) => Error} */
const damaged = (reason) =>
  new Error(`the weights are damaged, or do not fit model.js (${reason})`);

/** @param {Source} source */
async function opened(source) {
  const file = new Download(await responseFrom(source));
  try {
    const length = Number(new DataView((await file.take(8)).buffer).getBigUint64(0, true));
    if (length > LONGEST_HEADER) throw damaged("it is no safetensors file");
    const header = JSON.parse(new TextDecoder().decode(await file.take(length)));
    if (header?.__metadata__?.mark !== PLAN.mark) throw damaged("they are of another model");
    return { file, header };
  } catch (error) {
    file.close();
    throw error instanceof SyntaxError ? damaged(error) : error;
  }
}

/** @param {Source} source */
async function responseFrom(source) {
  if (source instanceof ArrayBuffer || source instanceof Uint8Array) {
    return new Response(/** @type {BufferSource} */ (source));
  }
  const response = await fetch(source).catch((error) => {
    throw new Error(`cannot fetch the weights from ${source}: ${error.message}`);
  });
  if (!response.ok) throw new Error(`cannot fetch the weights from ${source}: ${response.status}`);
  return response;
}

/** It holds one tensor at a time, so a file may be larger than any array. */
class Download {
  /** @param {Response} response */
  constructor(response) {
    this.reader = response.body?.getReader();
    /** @type {Uint8Array} */
    this.chunk = new Uint8Array();
  }

  /**
   * @param {number} length
   * @param {(count: number) => void} [onArrival]
   */
  async take(length, onArrival) {
    const bytes = new Uint8Array(length);
    for (let filled = 0; filled < length; ) {
      if (!this.chunk.length) {
        const next = (await this.reader?.read())?.value;
        if (!next) throw damaged("the file ends early");
        this.chunk = next;
      }
      const part = this.chunk.subarray(0, length - filled);
      bytes.set(part, filled);
      this.chunk = this.chunk.subarray(part.length);
      filled += part.length;
      onArrival?.(part.length);
    }
    return bytes;
  }

  close() {
    this.reader?.cancel().catch(() => {});
  }
}
