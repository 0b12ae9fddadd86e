"""Objects as JSON values, under the names that RabbitMQ's API gives their fields."""
