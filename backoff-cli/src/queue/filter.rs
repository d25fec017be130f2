//! FILTER: `--key`, `--error` and `--like`.

use backoff_queue::Filter;
use clap::builder::NonEmptyStringValueParser;

/// An empty text is refused, since it is most likely an unset shell variable.
#[derive(clap::Args, Clone, Default, PartialEq)]
#[group(id = "filter", multiple = true)]
pub(super) struct Conditions {
    /// Only the jobs of this key
    #[arg(long, value_name = "K", value_parser = NonEmptyStringValueParser::new())]
    pub(super) key: Option<String>,
    /// Only the jobs whose last error contains this text, in the same case
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub(super) error: Option<String>,
    /// Only the jobs whose last error is of this kind: one that `errors` lists, or any example of it
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub(super) like: Option<String>,
}

impl Conditions {
    /// A form sends the fields that were left blank, too.
    pub(super) fn from_form(
        key: Option<String>,
        error: Option<String>,
        like: Option<String>,
    ) -> Self {
        let [key, error, like] =
            [key, error, like].map(|field| field.filter(|text| !text.is_empty()));
        Self { key, error, like }
    }

    /// Each has the name of its option, which is also that of its field in a URL.
    pub(super) fn fields(&self) -> [(&'static str, Option<&str>); 3] {
        let Self { key, error, like } = self;
        [("key", key.as_deref()), ("error", error.as_deref()), ("like", like.as_deref())]
    }

    pub(super) fn is_empty(&self) -> bool {
        self.key.is_none() && self.error.is_none() && self.like.is_none()
    }

    pub(super) fn filter(&self) -> Filter {
        let filter = self.key.iter().fold(Filter::new(), Filter::key);
        let filter = self.error.iter().fold(filter, Filter::error);
        self.like.iter().fold(filter, Filter::error_like)
    }
}
