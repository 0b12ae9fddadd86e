// Publish sensor readings, each given as KEY=VALUE: kitchen.temperature=21

const amqp = require("amqplib/callback_api");

const url = process.env.AMQP_URL ?? "amqp://guest:guest@localhost:5672/";
const readings = process.argv.length > 2 ? process.argv.slice(2) : ["kitchen.temperature=21"];

amqp.connect(url, (error, connection) => {
  if (error) throw error;

  connection.createChannel((error, channel) => {
    if (error) throw error;

    channel.assertExchange("readings", "topic", { durable: false }, (error) => {
      if (error) throw error;

      for (const reading of readings) {
        const [key, ...rest] = reading.split("=");
        const value = rest.join("=");
        channel.publish("readings", key, Buffer.from(value));
        console.log(`sent ${key}=${value}`);
      }
      // Closing the channel first sends what amqplib has buffered for it.
      channel.close(() => connection.close());
    });
  });
});
