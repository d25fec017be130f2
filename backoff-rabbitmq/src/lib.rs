//! A RabbitMQ consumer that retries a failed message by a policy.
