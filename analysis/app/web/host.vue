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
        this.waiting.set(id, resolve);
        this.ask({ id, action, args });
      });
    this.stop = mountLive(this.$refs.host, ask, this.styles, this.height);
  },
  beforeUnmount() {
    this.stop?.();
  },
  methods: {
    jupyter_reply(id, text) {
      this.waiting.get(id)?.(JSON.parse(text));
      this.waiting.delete(id);
    },
  },
};
</script>
