// The connection of both programs, from the variables that the `asched` command reads too.

import { connect } from "@nats-io/transport-node";

const { env } = process;

export const prefix = env.ASCHED_PREFIX ?? "asched";

export const nats = await connect({
  servers: (env.ASCHED_NATS ?? "nats://127.0.0.1:4222").split(","),
  user: env.ASCHED_USER,
  pass: env.ASCHED_PASSWORD,
  token: env.ASCHED_TOKEN,
  maxReconnectAttempts: -1,
});
