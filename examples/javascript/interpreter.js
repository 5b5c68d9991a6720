// Control and calls, on the JSON form. Frames are kept in a list, so recursion does not use Node's stack.
"use strict";

const { OPERATIONS, Trap } = require("./integers.js");

const MOST_FRAMES = 100000;
const width = (type) => Number(type.slice(1));

class Frame {
  constructor(definition, args) {
    this.blocks = definition.blocks;
    this.values = new Map(definition.params.map((param, index) => [param.name, args[index]]));
    this.block = this.blocks[0];
    this.position = 0;
  }

  read(operand) {
    if (operand.kind === "constant") return BigInt(operand.bits);
    return operand.kind === "value" ? this.values.get(operand.name) : operand.name;
  }

  // Gives the current instruction its results, and moves on.
  finish(values) {
    this.block.instructions[this.position++].results.forEach(({ name, type }, index) => {
      this.values.set(name, BigInt.asUintN(width(type), BigInt(values[index])));
    });
  }

  // control.phi: every phi reads before any is written.
  jump(label) {
    const isSource = (operand) => operand.kind === "label" && operand.name === this.block.label;
    const target = this.blocks.find((block) => block.label === label);
    const inputs = target.instructions
      .filter(({ op }) => op === "phi")
      .map(({ operands }) => this.read(operands[operands.findIndex(isSource) - 1]));
    this.block = target;
    this.position = 0;
    for (const input of inputs) this.finish([input]);
  }
}

// The results of a call. Throws a Trap.
function call(functions, name, args) {
  const frames = [new Frame(functions.get(name), args)];
  for (;;) {
    const frame = frames.at(-1);
    const instruction = frame.block.instructions[frame.position];
    const [opcode, mode, sign] = instruction.op.split(".");
    const operands = instruction.operands.map((operand) => frame.read(operand));
    switch (opcode) {
      case "br":
        frame.jump(operands[0] === 1n ? operands[1] : operands.at(-1));
        break;
      case "switch":
        // The default comes just before the cases' labels, which is where -1 leads.
        frame.jump(operands[2 + instruction.cases.findIndex((bits) => BigInt(bits) === operands[0])]);
        break;
      case "call":
        if (frames.length === MOST_FRAMES) throw new Trap("stack");
        frames.push(new Frame(functions.get(operands[0]), operands.slice(1)));
        break;
      case "ret":
        frames.pop();
        if (frames.length === 0) return operands;
        frames.at(-1).finish(operands);
        break;
      case "trap":
        throw new Trap(instruction.trap);
      default:
        frame.finish([OPERATIONS[opcode]({ n: width(instruction.type), mode, sign }, ...operands)].flat());
    }
  }
}

module.exports = { call };
