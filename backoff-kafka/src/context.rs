//! The user's `ClientContext`, in a type that does not name it.

use std::error::Error;
use std::sync::Arc;

use rdkafka::ClientContext;
use rdkafka::client::{DefaultClientContext, OAuthToken};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

#[derive(Clone)]
pub(crate) struct Context(Arc<dyn Callbacks>);

/// `ClientContext` has a constant, so it cannot be a trait object itself.
trait Callbacks: Send + Sync {
    fn on_log(&self, level: RDKafkaLogLevel, facility: &str, message: &str);
    fn on_statistics(&self, json: &[u8]);
    fn on_error(&self, error: KafkaError, reason: &str);
    fn token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>>;
}

impl<C: ClientContext> Callbacks for C {
    fn on_log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.log(level, facility, message);
    }

    fn on_statistics(&self, json: &[u8]) {
        self.stats_raw(json);
    }

    fn on_error(&self, error: KafkaError, reason: &str) {
        self.error(error, reason);
    }

    fn token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        if !C::ENABLE_REFRESH_OAUTH_TOKEN {
            return Err(
                "OAUTHBEARER needs a `client_context` with `ENABLE_REFRESH_OAUTH_TOKEN`".into()
            );
        }
        self.generate_oauth_token(config)
    }
}

impl Context {
    pub(crate) fn new(context: impl ClientContext + 'static) -> Self {
        Self(Arc::new(context))
    }
}

impl Default for Context {
    fn default() -> Self {
        Self::new(DefaultClientContext)
    }
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.0.on_log(level, facility, message);
    }

    fn stats_raw(&self, json: &[u8]) {
        self.0.on_statistics(json);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
            self.0.on_error(error, reason);
        }
    }

    fn generate_oauth_token(&self, config: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.0.token(config)
    }
}
