// Prints each binding and eviction in order, and misses none while it is stopped: node follow.js [FILE]
// FILE keeps its position. A crash between handling a decision and saving the position repeats that one decision.

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { jetstream } from "@nats-io/jetstream";
import { nats, prefix } from "./connection.js";

const [file = "position"] = process.argv.slice(2);
let position = existsSync(file) ? Number(readFileSync(file, "utf8")) : 0;

function handle(decision, node) {
  const { namespace, name } = decision.metadata;
  console.log(`${decision.kind} ${namespace}/${name} ${node}`);
}

function giveUp(cause) {
  console.error(`${cause}. List the pods, and write the list's metadata.sequence to ${file}.`);
  process.exit(1);
}

const stream = await jetstream(nats).streams.get(`${prefix.toUpperCase()}_DECISIONS`);
if ((await stream.info()).state.last_seq < position) giveUp(`The stream ends before decision ${position}`);

// A message's place in the stream is never below its own sequence, so this start skips nothing.
const consumer = await stream.getConsumer({ opt_start_seq: position + 1 });
for await (const message of await consumer.consume()) {
  const decision = message.json();
  const sequence = Number(decision.metadata.annotations["asched.io/sequence"]);
  if (sequence <= position) continue;
  if (position && sequence > position + 1) giveUp(`The decisions after ${position} are no longer kept`);

  handle(decision, message.subject.split(".").slice(2).join("."));
  position = sequence;
  writeFileSync(`${file}.new`, String(position));
  renameSync(`${file}.new`, file);
}
