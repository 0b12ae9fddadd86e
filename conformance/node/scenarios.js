// Uses amqplib: `node scenarios.js PACKAGE SCENARIO URL NAME` prints what it saw as JSON.
"use strict";

const { once } = require("node:events");

const [library, scenario, url, name] = process.argv.slice(2);

// Resolves to the first `count` deliveries, acking each.
function take(channel, queue, count) {
  return new Promise((resolve, reject) => {
    const messages = [];
    const onMessage = (message) => {
      channel.ack(message);
      if (messages.push(message) === count) resolve(messages);
    };
    channel.consume(queue, onMessage).catch(reject);
  });
}

const scenarios = {
  async workQueue(channel) {
    await channel.assertQueue(name, { durable: true });
    await channel.prefetch(1);
    for (const body of ["first", "second"]) {
      channel.sendToQueue(name, Buffer.from(body), { persistent: true });
    }
    await channel.waitForConfirms();
    return (await take(channel, name, 2)).map((message) => message.content.toString());
  },

  async topics(channel) {
    await channel.assertExchange(name, "topic", { durable: false });
    const { queue } = await channel.assertQueue("", { exclusive: true });
    await channel.bindQueue(queue, name, "kern.#");
    for (const key of ["cron.info", "kern"]) channel.publish(name, key, Buffer.alloc(0));
    const [message] = await take(channel, queue, 1);
    return message.fields.routingKey;
  },

  async largeMessage(channel) {
    const body = Buffer.alloc(300000, "0123456");
    const headers = { count: 40000, ratio: 0.1, tags: ["a", true], nested: { word: "주문" } };
    await channel.assertQueue(name, { durable: true });
    channel.sendToQueue(name, body, { headers });
    const [message] = await take(channel, name, 1);
    return { intact: body.equals(message.content), headers: message.properties.headers };
  },

  async returned(channel) {
    channel.sendToQueue(name, Buffer.alloc(0), { mandatory: true });
    const [message] = await once(channel, "return");
    return message.fields.replyText;
  },

  async missingQueue(channel) {
    const refusal = once(channel, "error");
    channel.checkQueue(name).catch(() => {});
    const [error] = await refusal;
    return error.code;
  },
};

async function main() {
  const connection = await require(library).connect(url);
  const seen = await scenarios[scenario](await connection.createConfirmChannel());
  await connection.close();
  console.log(JSON.stringify(seen));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
