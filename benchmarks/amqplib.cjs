// For each line of input, passes a batch of messages through a quorum queue and prints their number.
const { createInterface } = require("node:readline");
const amqp = require("amqplib");

const [SIZE, BATCH] = process.argv.slice(2).map(Number);

async function main() {
  const connection = await amqp.connect(process.env.AMQP_URL, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue("q", { arguments: { "x-queue-type": "quorum" } });
  let missing, allArrived;
  await channel.consume("q", (message) => {
    channel.ack(message);
    if (--missing === 0) allArrived();
  });
  const body = Buffer.alloc(SIZE);
  for await (const _ of createInterface({ input: process.stdin })) {
    missing = BATCH;
    const arrival = new Promise((resolve) => (allArrived = resolve));
    for (let sent = 0; sent < BATCH; sent++) channel.sendToQueue("q", body, { persistent: true });
    await Promise.all([channel.waitForConfirms(), arrival]);
    console.log(BATCH);
  }
  await connection.close();
}

main();
