<template>
  <div ref="host"></div>
</template>

<script>
// Carries requests and replies between the page and Python. The page itself is plain JavaScript.
module.exports = {
  async mounted() {
    this.waiting = new Map();
    const address = URL.createObjectURL(new Blob([this.script], { type: "text/javascript" }));
    const { mountLive } = await import(address);
    URL.revokeObjectURL(address);
    const ask = (action, args) =>
      new Promise((resolve) => {
        const id = Math.random();
        const send = (request) => {
          try {
            this.ask(request);
          } catch {
            // The request stays unanswered, and so an edit stays kept for after a reload.
          }
        };
        // A dropped connection can lose a request or its reply, so ask after it now and then.
        const timer = setInterval(() => send({ id }), 3000);
        this.waiting.set(id, { resolve, timer, send: () => send({ id, action, args }) });
        this.waiting.get(id).send();
      });
    this.stop = mountLive(this.$refs.host, ask, this.styles, this.height, this.kept);
  },
  beforeUnmount() {
    this.stop?.();
    this.waiting.forEach(({ timer }) => clearInterval(timer));
  },
  methods: {
    jupyter_reply(id, text) {
      const request = this.waiting.get(id);
      if (!request) return;
      if (text === null) return request.send();
      clearInterval(request.timer);
      this.waiting.delete(id);
      request.resolve(JSON.parse(text));
    },
  },
};
</script>
