// Sends a pod, and prints what became of it: node produce.js NAME [CPU]

import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { nats, prefix } from "./connection.js";

const [name = "hello", cpu = "100m"] = process.argv.slice(2);
const uid = randomUUID(); // With a uid, sending the pod twice is the same as sending it once.
const pod = {
  kind: "Pod",
  metadata: { name, uid },
  spec: { containers: [{ name: "main", resources: { requests: { cpu } } }] },
};

// A full inbox, a busy service and no answer at all each mean "send it again".
async function request(subject, body) {
  for (let attempt = 1; ; attempt++) {
    const answer = await nats.request(`${prefix}.${subject}`, JSON.stringify(body), { timeout: 10_000 }).then(
      (message) => message.json(),
      (error) => ({ error: { description: error.message } }),
    );
    if (!answer.error && answer.kind !== "Status") return answer;
    if (answer.code === 400 || attempt === 30) throw new Error(answer.error?.description ?? answer.message);
    await sleep(1000);
  }
}

const { seq } = await request("pods", pod);
await request("query.pods", { name, uid, after: { pods: seq }, until: "Decided", waitSeconds: 5 });
const fate = await request("query.fate", { pod: name, uid });

console.log(`${name}: ${fate.outcome}: ${fate.node ?? fate.message}`);
process.exitCode = fate.outcome === "Rejected" ? 1 : 0;
await nats.close();
