// An implementation of the IR's integer profile, behind the adapter protocol:
//
//   assay conform --adapter 'node examples/javascript/adapter.js'
"use strict";

const readline = require("node:readline");
const { Trap } = require("./integers.js");
const { call } = require("./interpreter.js");

let functions = new Map();

function outcomeOf(request) {
  try {
    const results = call(functions, request.function, request.args.map(({ value }) => BigInt(value)));
    return { ending: "values", values: results.map((bits) => ({ value: `0x${bits.toString(16)}` })) };
  } catch (error) {
    if (error instanceof Trap) return { ending: "trap", trap: error.kind };
    throw error;
  }
}

const ANSWERS = {
  hello: () => ({ type: "ready", protocol: 1, name: "JavaScript example", format: "json", features: ["loops", "calls"] }),
  load: ({ module }) => {
    functions = new Map(module.functions.map((definition) => [definition.name, definition]));
    return { type: "loaded" };
  },
  run: (request) => ({ type: "ran", outcome: outcomeOf(request) }),
};

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const request = JSON.parse(line);
  console.log(JSON.stringify({ id: request.id, ...ANSWERS[request.type](request) }));
});
