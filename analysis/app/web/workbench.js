// The live app's player. It holds the one document, as the text that the server last accepted.
// Every edit takes one route: it waits its turn, the server makes the next text, and that text is
// kept, with the last one put by for Undo.
import { h } from "./elements.js";
import { forgetOldFiles, recall, recallFile, retain, retainFile } from "./keeping.js";
import { Player } from "./player.js";

const MOST_UNDONE = 200;
const UPLOAD_BYTES = 20e6;

function base64Of(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split("base64,")[1] ?? "");
    reader.readAsDataURL(blob);
  });
}

export const bytesOf = (data) => Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));

export function saveFile(name, contents) {
  const href = URL.createObjectURL(new Blob([contents]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export class Workbench extends Player {
  /** `kept` says whether the browser keeps the work. */
  constructor(source, kept) {
    // A server that has restarted has lost the uploads, so they are sent again when it asks.
    super(async (action, args) => {
      for (const tried = new Set(); ;) {
        const reply = await source(action, args);
        const hashes = Object.keys(reply.missing ?? {}).filter((hash) => !tried.has(hash));
        if (!hashes.length) return reply;
        for (const hash of hashes) {
          const file = tried.add(hash) && (await recallFile(hash));
          if (file) await this.sendFile(file);
        }
      }
    });
    Object.assign(this, { kept, past: [], future: [], pending: new Map(), beforeLesson: null });
    this.shown = {};
    this.on("form step", () => this.kept && this.home && retain(`view ${this.home}`, this.view));
  }

  /** Open on what this tab last held, with any edits that were still on their way. */
  start() {
    return this.inTurn(async () => {
      const first = await this.request("describe");
      if (!first) return;
      const [mine, view] = ["work", "view"].map(
        (key) => this.kept && recall(`${key} ${first.home}`),
      );
      const { pending = [], work = first.work, ...history } = mine || {};
      const restored = work !== first.work && (await this.request("restore", { text: work }));
      Object.assign(this, history, { opening: first.work });
      if (work !== first.work && !restored) this.past.push(work);
      const stage = { ...(restored?.stage ?? first.stage) };
      stage.districts ??= first.stage.districts;
      await this.adopt({ ...(restored || first), stage, view: view || first.view });
      this.home = first.home;
      for (const [name, args] of pending) this.edit(name, args);
      const latest = this.kept && !mine && recall("latest", "localStorage");
      if (latest && latest !== this.work) this.tell("notice", { earlier: latest });
      if (this.kept) forgetOldFiles();
    });
  }

  async adopt(reply) {
    Object.assign(this, { work: reply.work, shown: { ...this.shown, of: null } });
    this.keep();
    await super.adopt(reply);
  }

  keep() {
    if (!this.kept || !this.home) return;
    const { work, past, future, beforeLesson } = this;
    const state = { work, past, future, beforeLesson, pending: [...this.pending.values()] };
    while (!retain(`work ${this.home}`, state)) {
      if (past.length + future.length === 0) {
        const text = "This browser cannot keep your work through a reload. Download it.";
        return this.tell("notice", { text, error: true });
      }
      (past.length ? past : future).shift();
    }
  }

  /** Keep the visitor's own work for a new tab to continue. */
  keepLatest({ work, settings }) {
    if (this.kept && settings.lesson === null && work !== this.opening)
      retain("latest", work, "localStorage");
  }

  /** Make an edit. Those of one `drag` are one step of Undo. Resolves to whether it was made. */
  edit(name, args = {}, drag = Symbol()) {
    const entry = [name, args];
    this.pending.set(drag, entry);
    this.keep();
    return this.inTurn(async () => {
      const reply = await this.request("change", { name, arguments: args });
      if (this.pending.get(drag) === entry) this.pending.delete(drag);
      return this.advance(reply, drag);
    }, drag);
  }

  /** Go to a text that was kept, as one more step of Undo. */
  reopen(text, view) {
    return this.inTurn(async () => {
      const reply = await this.request("restore", { text });
      return this.advance(reply && { ...reply, view }, Symbol());
    });
  }

  async advance(reply, drag) {
    if (!reply) return Boolean(this.keep());
    if (reply.work !== this.work) {
      if (drag !== this.drag) this.past = [...this.past, this.work].slice(-MOST_UNDONE);
      if (this.settings.lesson === null) this.beforeLesson = this.work;
      Object.assign(this, { drag, future: [] });
      this.keepLatest(reply);
    }
    this.tell("notice", { text: reply.notes.join(" ") });
    await this.adopt(reply);
    return true;
  }

  /** Undo, from "past" to "future", or redo. */
  travel(from, to) {
    return this.inTurn(async () => {
      const reply =
        this[from].length && (await this.request("restore", { text: this[from].at(-1) }));
      if (!reply) return;
      this[from].pop();
      this[to].push(this.work);
      this.drag = null;
      this.keepLatest(reply);
      this.tell("notice", {});
      await this.adopt(reply);
    });
  }

  /** Each page asks for its own parts, once for each text. */
  async refresh() {
    const { page, editor } = this.view;
    if (page !== "Build" && page !== "Forecast") return super.refresh();
    const own = editor === "3. Space" ? ["describe_space", "describe_data"] : [];
    const wanted = page === "Build" ? ["describe_map", ...own] : ["describe_data"];
    const fresh = this.shown.of === this.work ? this.shown : { of: this.work };
    for (const action of wanted) fresh[action] ??= await this.request(action);
    this.shown = fresh;
  }

  async sendFile(file) {
    // A copy, since the original may change on disk or leave with its memory stick.
    const bytes = await file.arrayBuffer().catch(() => null);
    const text = `${file.name} cannot be read. If it is a folder, zip it or choose its files.`;
    if (!bytes) return this.tell("notice", { text, error: true });
    const copy = new File([bytes], file.name);
    const reply = await this.request("upload", { name: file.name, data: await base64Of(copy) });
    for (const hash of Object.values(reply?.files ?? {})) await retainFile(hash, copy);
    return reply?.files;
  }

  /** The files' names and hashes, or null if one was refused. */
  upload(files) {
    return this.inTurn(async () => {
      const sent = {};
      for (const file of files) {
        const text = `${file.name} is over the app's ${UPLOAD_BYTES / 1e6} MB. Zip it, or use the command line.`;
        if (file.size > UPLOAD_BYTES) return this.tell("notice", { text, error: true });
        this.tell("notice", { text: `Reading ${file.name}…` });
        const hashes = await this.sendFile(file);
        if (!hashes) return null;
        Object.assign(sent, hashes);
      }
      return sent;
    });
  }

  runEnsemble() {
    return this.inTurn(async () => {
      this.ensemble = await this.request("ensemble", { field: this.view.field });
      const stays = !this.ensemble || this.view.panel === "Lessons";
      this.choose(stays ? {} : { panel: "Intervene" });
      this.tell("frame");
    });
  }
}
