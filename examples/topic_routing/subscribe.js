// Print the readings whose key matches any argument, until Ctrl-C.
// In a pattern, * stands for exactly one word and # for zero or more.

const amqp = require("amqplib/callback_api");

const url = process.env.AMQP_URL ?? "amqp://guest:guest@localhost:5672/";
const patterns = process.argv.length > 2 ? process.argv.slice(2) : ["#"];

function show(message) {
  if (message === null) throw new Error("the broker cancelled the consumer");
  console.log(`received ${message.fields.routingKey}=${message.content}`);
}

amqp.connect(url, (error, connection) => {
  if (error) throw error;
  process.once("SIGINT", () => connection.close());

  connection.createChannel((error, channel) => {
    if (error) throw error;

    // A channel runs its commands in order, so each need not wait for the one before.
    channel.assertExchange("readings", "topic", { durable: false });
    channel.assertQueue("", { exclusive: true, durable: false }, (error, declared) => {
      if (error) throw error;

      for (const pattern of patterns) {
        channel.bindQueue(declared.queue, "readings", pattern);
      }
      channel.consume(declared.queue, show, { noAck: true }, (error) => {
        if (error) throw error;
        console.log("listening for", ...patterns);
      });
    });
  });
});
