// The form of a plan. An export fills it in, at the end of model.js.

/**
 * @typedef {number | [line: number]} Value A number, or a line of `formulas`.
 * @typedef {number | [buffer: number, offset: Value, size: Value]} Binding
 * @typedef {[buffer: number | null, shape: Value[]]} Output
 *
 * @typedef {["new", buffer: number, bytes: Value]
 *   | ["alias", buffer: number, source: number]
 *   | ["run", shader: number, bindings: Binding[], words: number, groups: Value, work: Value]
 *   | ["if", condition: Value, ifTrue: Block, ifFalse: Block]
 *   | ["require", condition: Value, error: number]
 *   | ["once", part: number]
 *   | ["loop", body: Block, untilZero: number]
 *   | ["repeat", body: Block, times: Value]
 *   | Stop} Instruction
 *
 * @typedef {{[Symbol.iterator](): Iterator<Instruction>}} Block
 *
 * @typedef {["setup", body: Block, kept: number[]]
 *   | ["read", buffer: number, size: number, kept: number[]]
 *   | ["results", outputs: Output[], nexts: [state: number, next: number][]]
 *   } Stop The work so far runs before the plan goes on.
 *
 * @typedef {object} Tensor
 * @property {string} name
 * @property {string} dtype
 * @property {(number | string)[]} shape A string is a size, or a formula of sizes.
 *
 * @typedef {Tensor & {buffer: number, isUsed: boolean}} Input
 * @typedef {{name: string, dtype: string, buffer: number, bytes: number, isState: boolean}} Weight
 *
 * @typedef {object} Shader
 * @property {number[]} code Its paragraphs.
 * @property {boolean[]} writable
 * @property {number} firstGroup The place among its words for the first workgroup of a piece.
 * @property {number} [slot] For a check, the place for its slot in the fault record.
 *
 * @typedef {object} Program
 * @property {Instruction[]} instructions
 * @property {number[]} shaders Those to compile at once. A call compiles any other that it meets.
 *
 * @typedef {object} Plan
 * @property {string[]} sizes The named ones. Those that are read from data are numbered on.
 * @property {Input[]} inputs
 * @property {Tensor[]} outputs
 * @property {Weight[]} weights
 * @property {Record<string, Program>} programs For each tuning of the kernels.
 * @property {Instruction[][]} parts Each runs once in a call, if at all.
 * @property {(Value | null)[][]} words The parameters of dispatches. Null is a repeat's turn.
 * @property {[name: string, a: Value, b?: Value][]} formulas
 * @property {{message: string, inputs: number[]}[]} errors
 * @property {Shader[]} shaders
 * @property {string[]} paragraphs
 * @property {string} mark The weights' file has the same one.
 */

export const PLAN = /** @type {Plan} */ (/** @type {unknown} */ (null));
