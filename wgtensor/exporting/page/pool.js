// Buffers that serve call after call, whatever the sizes.

import { roundUp } from "./arrays.js";

export const ALIGNMENT = 256; // Kernels may touch the padding up to this.
const REMEMBERED_CALLS = 64;

export class Pool {
  /**
   * @param {GPUDevice} device
   * @param {number} usage
   */
  constructor(device, usage) {
    this.device = device;
    this.usage = usage;
    /** @type {Map<GPUBuffer, {isIdle: boolean, lastCall: number}>} The oldest first. */
    this.buffers = new Map();
    /** @type {number[]} The bytes that each of the latest calls used. */
    this.needs = [];
    this.calls = 0;
  }

  /**
   * The same requests get the same buffers, so that a call finds its bind groups again.
   * @param {number} bytes
   * @param {boolean} [isForGood] It then needs no room for the requests of later calls.
   */
  take(bytes, isForGood) {
    const step = Math.max(ALIGNMENT, isForGood ? 0 : 2 ** Math.floor(Math.log2(bytes) - 2));
    const size = Math.min(roundUp(bytes || 1, step), this.device.limits.maxBufferSize);
    let best;
    for (const [buffer, { isIdle }] of this.buffers) {
      if (isIdle && buffer.size >= size && buffer.size < (best?.size ?? 2 * size + 1))
        best = buffer;
    }
    best ??= this.device.createBuffer({ size, usage: this.usage });
    this.buffers.set(best, { isIdle: false, lastCall: this.calls });
    return best;
  }

  /** @param {GPUBuffer} buffer */
  give(buffer) {
    if (this.buffers.has(buffer)) this.buffers.set(buffer, { isIdle: true, lastCall: this.calls });
  }

  /** It keeps at most twice what a recent call used. Gives whether it destroyed any buffer. */
  endCall() {
    const idle = [...this.buffers].filter(([, { isIdle }]) => isIdle);
    /** @type {(entries: typeof idle) => number} */
    const total = (entries) => entries.reduce((sum, [buffer]) => sum + buffer.size, 0);
    this.needs[this.calls % REMEMBERED_CALLS] = total(
      idle.filter(([, { lastCall }]) => lastCall === this.calls),
    );
    this.calls++;
    let excess = total(idle) - 2 * Math.max(...this.needs);
    const isOver = excess > 0;
    for (const [buffer] of isOver ? idle.sort((a, b) => a[1].lastCall - b[1].lastCall) : []) {
      if (excess > 0) this.drop(buffer);
      excess -= buffer.size;
    }
    return isOver;
  }

  /** @param {boolean} dropsAll Otherwise those in use stay. */
  clear(dropsAll) {
    for (const [buffer, { isIdle }] of this.buffers) if (isIdle || dropsAll) this.drop(buffer);
  }

  /** @param {GPUBuffer} buffer */
  drop(buffer) {
    buffer.destroy();
    this.buffers.delete(buffer);
  }
}
