// What is in view, and the requests that change it. Panels listen to its events: "stage" (other
// districts or fields), "settings", "frame", "step" (the timeline), "form" (every control should
// show the document and the view again), "busy" and "notice".

const PATIENT_MILLISECONDS = 5000;
const SECONDS_FOR_A_RUN = 10;
export const SPEEDS = [1, 3, 10, 30, Infinity];
export const FIRST_VIEW = {
  page: "Watch",
  panel: "Why",
  editor: "1. Map",
  step: 0,
  field: null,
  district: null,
  agent: null,
  agents: true,
  phases: false,
  signal: null,
  reference: "calm",
  selected: [],
  draft: {},
  picked: null,
  predictions: {},
};

export class Player extends EventTarget {
  /** `source(action, args)` answers from Python, or from a recording. */
  constructor(source) {
    super();
    Object.assign(this, { source, queue: Promise.resolve(), queued: new Map(), playing: null });
    Object.assign(this, { view: { ...FIRST_VIEW }, traces: [], frame: null, ensemble: null });
  }

  on(events, handle) {
    for (const type of events.split(" "))
      this.addEventListener(type, (event) => handle(event.detail));
  }

  tell(type, detail) {
    if (this.settings || ["notice", "busy"].includes(type))
      this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  /** Run jobs one at a time, so that no reply is ever late. Of those under one key, the last runs. */
  inTurn(job, key = Symbol()) {
    const entry = this.queued.get(key) ?? {};
    entry.job = job;
    entry.done ??= this.queue = this.queue
      .then(() => {
        this.queued.delete(key);
        return entry.job();
      })
      .catch((error) => console.error(error))
      .finally(() => this.tell("busy", this.queued.size > 0));
    this.queued.set(key, entry);
    this.tell("busy", true);
    return entry.done;
  }

  /** The source's reply, with a notice while it is slow. Call it in turn. */
  async reply(action, args) {
    let slow = false;
    const timer = setTimeout(() => {
      slow = true;
      this.tell("notice", { waiting: true });
    }, PATIENT_MILLISECONDS);
    const reply = await this.source(action, args);
    clearTimeout(timer);
    if (slow) this.tell("notice", {});
    return reply;
  }

  /** A reply, or null if the request was refused. Call it in turn. */
  async request(action, args = {}) {
    const reply = await this.reply(action, args);
    if (!reply.error) return reply;
    this.pause();
    this.tell("notice", { text: reply.error, error: true });
    return null;
  }

  ask(action, args, key) {
    return this.inTurn(() => this.request(action, args), key);
  }

  start() {
    return this.inTurn(async () => this.adopt(await this.request("describe")));
  }

  /** Change the model, and show the same step of the new one. */
  edit(name, args = {}) {
    return this.inTurn(async () =>
      this.adopt(await this.request("change", { name, arguments: args })),
    );
  }

  /** Take on a new state of the document, and of the `view` if one comes with it. */
  async adopt({ stage, settings, revision, view = {} }) {
    const moved = stage?.districts && this.stage;
    if (revision !== this.revision || stage)
      Object.assign(this, { revision, frame: null, traces: [], ensemble: null });
    if (moved) Object.assign(this.view, { step: 0, district: null, agent: null, selected: [] });
    if (stage) this.stage = { ...stage, districts: stage.districts ?? this.stage.districts };
    Object.assign(this, { settings, ahead: null });
    this.speed ??= SPEEDS.find(
      (speed) => speed * SECONDS_FOR_A_RUN >= Math.max(settings.steps, 11),
    );
    this.fitView(view);
    if (stage) this.tell("stage");
    this.tell("settings");
    await this.refresh();
    this.tell("step");
    this.tell("form");
  }

  /** Take what makes sense of a saved view, and keep the view within the model. */
  fitView(saved) {
    const { view, stage, settings } = this;
    for (const [key, first] of Object.entries(FIRST_VIEW))
      if (key in saved && (first === null || saved[key]?.constructor === first.constructor))
        view[key] = saved[key];
    const exists = (index) => Number.isInteger(index) && index in stage.districts.ids;
    view.step = Math.max(0, Math.min(Math.round(view.step), settings.steps));
    if (this.rowOf(view.field) < 0) view.field = settings.outcomes[0];
    if (!exists(view.district)) view.district = null;
    view.selected = view.selected.filter(exists);
  }

  /** Change the view where the picture does not depend on it. */
  choose(changes) {
    Object.assign(this.view, changes);
    this.tell("form");
  }

  /** Show another page, field, district or agent. */
  show(changes) {
    this.choose(changes);
    return this.inTurn(async () => {
      await this.refresh();
      this.tell("form");
    }, "refresh");
  }

  goTo(step) {
    const onward = step === this.view.step + 1;
    this.view.step = Math.min(step, this.settings.steps);
    this.tell("step");
    const shown = this.inTurn(() => this.refresh(), "step");
    if (onward) this.inTurn(() => this.fetchAhead(), "ahead");
    return shown;
  }

  frameQuery(step) {
    const { field, district, agent, phases, signal, reference } = this.view;
    const [{ revision }, known] = [this, this.traces[0]?.agents.length ?? 0];
    return { step, field, district, agent, phases, signal, reference, revision, known };
  }

  /** Ask for the next step before it is wanted, so that it waits for no server and no network. */
  async fetchAhead() {
    if (!this.frame || this.frame.step >= this.settings.steps) return;
    const query = this.frameQuery(this.frame.step + 1);
    if (this.ahead?.key === JSON.stringify(query)) return;
    const frame = await this.reply("frame", query);
    // A refusal is told when its step is reached.
    if (frame.maps) this.ahead = { key: JSON.stringify(query), frame };
  }

  /** Fetch what the page in view shows. */
  async refresh() {
    const [query, { ahead }] = [this.frameQuery(this.view.step), this];
    const frame =
      ahead?.key === JSON.stringify(query) ? ahead.frame : await this.request("frame", query);
    if (!frame) return;
    // Another view of the same notebook widget has changed the model.
    if (frame.outdated) return this.adopt(await this.source("describe", {}));
    frame.traces.forEach(({ totals, agents, names }, arm) => {
      const trace = (this.traces[arm] ??= { totals: totals.map(() => []), agents: [], names: {} });
      totals.forEach((values, row) => trace.totals[row].push(...values));
      trace.agents.push(...agents);
      Object.assign(trace.names, names);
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

  /** Each step is asked for only when the last is drawn, so nothing piles up behind Pause. */
  async play() {
    if (this.playing) return;
    const turn = (this.playing = Symbol());
    if (this.view.step === this.settings.steps) await this.goTo(0);
    while (this.playing === turn) {
      const rest = new Promise((wake) => setTimeout(wake, 1000 / this.speed));
      await Promise.all([this.goTo(this.view.step + 1), new Promise(requestAnimationFrame)]);
      if (this.view.step === this.settings.steps) this.pause();
      await rest;
    }
  }

  pause() {
    this.playing = null;
    this.tell("step");
  }
}
