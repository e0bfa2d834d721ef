// A client for abplatform in one file, for any runtime with fetch. Copy it into your harness.
//
//   const session = await new Client(url, key).session("u1", { surface: "cli" });
//   const view = session.flag("view-line-numbers", { line_numbers: true });
//   session.record({ type: "model_call", model: "gpt-5.5", input_tokens: 900, output_tokens: 40 });
//   await session.close();
//
// Nothing here throws. Unsent events are kept in memory only.

type Scalar = string | number | boolean;
type Metadata = { run: number; why: string; holdout: boolean; scope: string; keeps?: string; day?: string };
type Answer = { key: string; value: unknown; variant: string; reason: string; metadata: Metadata };
export type Event = { type: "model_call" | "tool_call" | "task" | "signal" | "exposure" | "saving"; [field: string]: unknown };
export type Saving = { scope: "every_call" | "from_here" | "one_call"; applied?: boolean; variant?: string; thread?: string; output_tokens?: number };

const BATCH_EVENTS = 500;
const MAX_QUEUED_EVENTS = 50_000;
const SEND_MS = 1000;
const MAX_RETRY_MS = 30_000;
const REFRESH_MS = 5000; // how soon a stop arrives
const MAX_STALE_MS = 300_000; // after this, a stop could have gone unheard, so only what is shipped stays
const MAX_REMEMBERED_CONTEXTS = 10_000;
const CLOCK_TOLERANCE_MS = 500;

// A timer must not keep a finished process alive.
function later(ms: number, work: () => void) {
  const timer = setTimeout(work, ms);
  (timer as unknown as { unref?: () => void }).unref?.();
  return timer;
}

export class Client {
  /** The last answers for each user and context, so that a session that starts in an outage has what is shipped. */
  readonly lastAnswers = new Map<string, Map<string, Answer>>();
  /** The day on which each conversation began. */
  readonly days = new Map<string, Scalar>();
  private queue: (() => string)[] = [];
  private clockOffset?: number; // what to add to this machine's time to get the server's, once it has answered
  private lastExposure = 0;
  private sending: Promise<boolean> = Promise.resolve(true);
  private timer?: ReturnType<typeof setTimeout>;
  private failures = 0;
  private url: string;
  private key: string;

  constructor(url: string, key: string) {
    this.url = url.replace(/\/$/, "");
    this.key = key;
  }

  /** Waits a second at most for the user's flags. To resume one, pass its `session`, and in another process its `day`. */
  async session(user: string, context: Record<string, Scalar> = {}): Promise<Session> {
    const session = new Session(this, user, { session: crypto.randomUUID(), ...context });
    await session.refresh();
    return session;
  }

  /** Resolves to whether everything recorded so far is with the server. */
  async flush(timeoutMs = 5000): Promise<boolean> {
    const deadline = Date.now() + timeoutMs;
    while (!(await this.send(Math.max(deadline - Date.now(), 1)))) {
      if (Date.now() + SEND_MS >= deadline) return false;
      await new Promise((resolve) => setTimeout(resolve, SEND_MS));
    }
    return true;
  }

  enqueue(event: Event) {
    try {
      // The id is fixed here, so the server counts a retry once.
      const fields = JSON.parse(JSON.stringify({ id: crypto.randomUUID(), ...event }));
      const [local, offset, earliest] = [Date.now(), this.clockOffset, this.lastExposure];
      if (event.type === "exposure") this.lastExposure = Math.max(local + (offset ?? 0), earliest);
      // If this machine's clock is set back, events still never come before their exposure.
      const time = () => new Date(Math.max(local + (offset ?? this.clockOffset ?? 0), earliest));
      const line = () => JSON.stringify({ time: time(), ...fields });
      if (this.queue.length < MAX_QUEUED_EVENTS) this.queue.push(line);
      this.schedule();
    } catch (error) {
      console.warn("abplatform: an event could not be written as JSON:", error);
    }
  }

  async post(path: string, body: string, timeoutMs: number) {
    const headers = { Authorization: `Bearer ${this.key}`, "Content-Type": "application/json" };
    const asked = Date.now();
    const response = await fetch(this.url + path, { method: "POST", headers, body, signal: AbortSignal.timeout(timeoutMs) });
    const told = Math.ceil(Number(response.headers.get("Abplatform-Time")) / 1000);
    if (told) {
      const offset = this.clockOffset ?? 0;
      const fits = asked + offset - CLOCK_TOLERANCE_MS <= told && told <= Date.now() + offset + CLOCK_TOLERANCE_MS;
      this.clockOffset = fits ? offset : told - Date.now();
      this.lastExposure = Math.min(this.lastExposure, Date.now() + this.clockOffset + CLOCK_TOLERANCE_MS);
    }
    return response;
  }

  private schedule() {
    const wait = Math.min(SEND_MS * 2 ** this.failures, MAX_RETRY_MS) * (0.5 + Math.random() / 2);
    this.timer ??= later(wait, async () => {
      await this.send(15_000);
      this.timer = undefined;
      if (this.queue.length) this.schedule();
    });
  }

  // One sender at a time, so that a batch leaves the queue once.
  private send(timeoutMs: number) {
    return (this.sending = this.sending.then(() => this.sendQueue(timeoutMs)));
  }

  private async sendQueue(timeoutMs: number) {
    try {
      while (this.queue.length) {
        if (this.clockOffset === undefined) await this.post("/v1/events", '{"events": []}', timeoutMs);
        const batch = this.queue.slice(0, BATCH_EVENTS).map((line) => line());
        const response = await this.post("/v1/events", `{"events": [${batch.join(",")}]}`, timeoutMs);
        if (!response.ok && response.status !== 400 && response.status !== 413) throw new Error(response.statusText);
        const answer = (await response.json()) as { error?: string; rejected?: { reason: string }[] };
        const problem = answer.error ?? answer.rejected?.[0]?.reason;
        if (problem) console.warn(`abplatform: events were rejected: ${problem}`);
        this.queue.splice(0, batch.length);
      }
      this.failures = 0;
      return true;
    } catch {
      this.failures += 1;
      return false;
    }
  }
}

export class Session {
  private answers: Map<string, Answer>;
  private who: string;
  private confirmedAt = 0;
  private exposed = new Set<string>();
  private closed = false;
  private client: Client;
  private user: string;
  private context: Record<string, Scalar>;

  constructor(client: Client, user: string, context: Record<string, Scalar>) {
    this.client = client;
    this.user = user;
    this.context = context;
    this.who = JSON.stringify([user, { ...context, session: undefined, day: undefined }]);
    this.keepDay(client.days.get(this.conversation));
    this.answers = client.lastAnswers.get(this.who) ?? new Map();
  }

  /** The date on which the conversation began, once the server has answered. */
  get day() {
    return this.context.day as string | undefined;
  }

  private get conversation() {
    return JSON.stringify([this.user, this.context.session]);
  }

  // The first day stays, so that midnight changes no variant.
  private keepDay(day?: Scalar) {
    if (!(day = this.context.day || day)) return;
    if (this.client.days.size >= MAX_REMEMBERED_CONTEXTS) this.client.days.delete(this.client.days.keys().next().value!);
    this.client.days.set(this.conversation, (this.context.day = day));
  }

  /** `control` is what your code does without the experiment. The first use is the exposure. */
  flag<T>(key: string, control: T): T {
    const answer = this.answers.get(key);
    if (!answer) return control;
    if (Date.now() - this.confirmedAt > MAX_STALE_MS) return answer.metadata.why === "shipped" ? (answer.value as T) : control;
    // Both arms of a holdout are exposed at the use of any flag.
    for (const { key: experiment, variant, reason, metadata } of this.answers.values()) {
      if ((experiment === key || metadata.holdout) && reason === "SPLIT" && !this.exposed.has(metadata.scope)) {
        this.exposed.add(metadata.scope);
        const attributes = Object.fromEntries((metadata.keeps?.split(",") ?? []).map((name) => [name, this.context[name]]));
        this.record({ type: "exposure", experiment, run: metadata.run, variant, day: metadata.day, attributes });
      }
    }
    return answer.value as T;
  }

  record(event: Event) {
    const { session, surface, client, client_version } = this.context;
    this.client.enqueue({ user: this.user, session, surface, client, client_version, ...event });
  }

  /** Tokens that a variant removes from the next call, or would if not `applied`. Send it in every arm. */
  saving(experiment: string, tokens: number, details: Saving) {
    this.record({ type: "saving", experiment, tokens: Math.round(tokens), ...details });
  }

  close() {
    this.closed = true;
    return this.client.flush();
  }

  async refresh() {
    if (this.closed) return;
    try {
      const body = JSON.stringify({ context: { ...this.context, targetingKey: this.user } });
      const response = await this.client.post("/ofrep/v1/evaluate/flags", body, 1000);
      const { flags, metadata } = (await response.json()) as { flags: Answer[]; metadata?: { today: string } };
      if (!this.day) this.keepDay(metadata?.today);
      this.answers = new Map(flags.map((answer) => [answer.key, answer]));
      this.confirmedAt = Date.now();
      if (this.client.lastAnswers.size >= MAX_REMEMBERED_CONTEXTS) this.client.lastAnswers.clear();
      this.client.lastAnswers.set(this.who, this.answers);
    } catch {
      // The answers that we have stand until they are too old.
    }
    later(REFRESH_MS, () => this.refresh());
  }
}
