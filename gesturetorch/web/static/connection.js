// The state of the connection: retries for requests, and a heartbeat that finds a hung server.

import { AccessError, ConnectionError } from "./api.js";

const RETRY_INTERVAL_MS = 1000;
const FIRST_TIMEOUT_MS = 30_000;
const HEARTBEAT_INTERVAL_MS = 1500;
const HEARTBEAT_TIMEOUT_MS = 4000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export class Connection {
  /** The `ConnectionError` or `AccessError` of the last request, or null. */
  error = null;

  constructor(onChange) {
    this.onChange = onChange;
  }

  /** Call the idempotent `send(options)` until the server responds. A timeout doubles the next. */
  async sendWithRetry(send) {
    for (let timeoutMs = FIRST_TIMEOUT_MS; ; await sleep(RETRY_INTERVAL_MS)) {
      try {
        return await this.#track(send({ timeoutMs }));
      } catch (error) {
        if (!(error instanceof ConnectionError)) throw error;
        if (error.cause.name === "TimeoutError") timeoutMs *= 2;
      }
    }
  }

  /** Call `send(options)` periodically. Its failures only update `error`. */
  async startHeartbeat(send) {
    for (;;) {
      await sleep(HEARTBEAT_INTERVAL_MS);
      await this.#track(send({ timeoutMs: HEARTBEAT_TIMEOUT_MS })).catch(() => {});
    }
  }

  async #track(request) {
    let connectionError = null;
    try {
      return await request;
    } catch (error) {
      if (error instanceof ConnectionError || error instanceof AccessError) connectionError = error;
      throw error;
    } finally {
      this.error = connectionError;
      this.onChange();
    }
  }
}
