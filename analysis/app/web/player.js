// What is in view, and the requests that change it. Panels listen to its events:
// "stage" (another scenario), "settings", "frame", "view" (picks and play) and "notice".

const PATIENT_MILLISECONDS = 5000;
const SECONDS_FOR_A_RUN = 10;
export const SPEEDS = [1, 3, 10, 30, Infinity];

export class Player extends EventTarget {
  /** `source(action, args)` answers from Python, or from a recording. */
  constructor(source) {
    super();
    Object.assign(this, { source, queue: Promise.resolve(), queued: new Map(), playing: null });
  }

  on(events, handle) {
    for (const type of events.split(" "))
      this.addEventListener(type, (event) => handle(event.detail));
  }

  tell(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /** Run jobs one at a time. Of those waiting under one key, only the latest runs. */
  inTurn(job, key = Symbol()) {
    const entry = this.queued.get(key) ?? {};
    entry.job = job;
    entry.done ??= this.queue = this.queue
      .then(() => {
        this.queued.delete(key);
        return entry.job();
      })
      .catch((error) => console.error(error));
    this.queued.set(key, entry);
    return entry.done;
  }

  async request(action, args = {}) {
    let slow = false;
    const timer = setTimeout(() => {
      slow = true;
      this.tell("notice", { text: "Waiting for the server…" });
    }, PATIENT_MILLISECONDS);
    const reply = await this.source(action, args);
    clearTimeout(timer);
    if (slow) this.tell("notice", {});
    if (!reply.error) return reply;
    this.pause();
    this.tell("notice", { text: reply.error, error: true });
    return null;
  }

  /** A reply, or null if the request was refused. */
  ask(action, args, key) {
    return this.inTurn(() => this.request(action, args), key);
  }

  /** Change the model, and show the same step of the new one. */
  change(action, args, key) {
    return this.inTurn(async () => {
      const reply = await this.request(action, args);
      if (reply) await this.adopt(reply);
      return reply;
    }, key);
  }

  async adopt({ stage, settings, revision, lesson }) {
    Object.assign(this, { settings, revision, frame: null, traces: [], ensemble: null });
    if (stage) {
      Object.assign(this, { stage, lesson, playing: null, selected: new Set() });
      this.query = {
        step: 0,
        field: stage.outcomes[0],
        district: null,
        phases: false,
        signal: null,
      };
      this.speed = SPEEDS.find(
        (speed) => speed * SECONDS_FOR_A_RUN >= Math.max(settings.steps, 11),
      );
      this.tell("stage");
    }
    this.query.step = Math.min(this.query.step, settings.steps);
    this.tell("settings");
    this.tell("view");
    await this.fetchFrame();
  }

  /** Show another step, field or district. */
  show(changes) {
    Object.assign(this.query, changes);
    this.tell("view");
    return this.inTurn(() => this.fetchFrame(), "frame");
  }

  async fetchFrame() {
    const known = this.traces[0]?.groups.length ?? 0;
    const frame = await this.request("frame", { ...this.query, revision: this.revision, known });
    if (!frame) return;
    // Another view of the same notebook widget has changed the model.
    if (frame.outdated) return this.adopt(await this.source("describe", {}));
    frame.traces.forEach(({ totals, groups, homes }, arm) => {
      this.traces[arm] ??= { totals: totals.map(() => []), groups: [], homes: [] };
      totals.forEach((values, row) => this.traces[arm].totals[row].push(...values));
      this.traces[arm].groups.push(...groups);
      this.traces[arm].homes.push(...homes);
    });
    this.frame = frame;
    this.tell("frame");
  }

  rowOf(name) {
    return this.stage.fields.findIndex((field) => field.name === name);
  }

  /** The date or number of a step, in words. */
  when(step) {
    return this.stage.unit === "step" ? `step ${step}` : this.settings.dates[step];
  }

  setRun(changes) {
    const { steps, seed, replicate } = this.settings;
    return this.change("set_run", { steps, seed, replicate, ...changes });
  }

  /** Take a step. At the end of the timeline, the run is made longer. */
  async step() {
    const { steps, most_steps } = this.settings;
    if (this.query.step === steps && steps < most_steps) {
      await this.setRun({ steps: Math.min(2 * steps, most_steps) });
    }
    await this.show({ step: Math.min(this.query.step + 1, this.settings.steps) });
  }

  /** Each step is asked for only when the last is drawn, so nothing piles up behind Pause. */
  async play() {
    if (this.playing) return;
    const turn = (this.playing = Symbol());
    if (this.query.step === this.settings.most_steps) await this.show({ step: 0 });
    while (this.playing === turn) {
      const rest = new Promise((wake) => setTimeout(wake, 1000 / this.speed));
      await Promise.all([this.step(), new Promise(requestAnimationFrame)]);
      if (this.query.step === this.settings.steps) this.pause();
      await rest;
    }
  }

  pause() {
    this.playing = null;
    if (this.stage) this.tell("view");
  }

  select(places) {
    this.selected = new Set(places);
    this.tell("view");
  }

  async runEnsemble() {
    await this.inTurn(async () => {
      this.ensemble = await this.request("ensemble", { field: this.query.field });
      this.tell("frame");
    });
  }
}
