//! The field `self_type`, which tells apart the methods of one name in one module.

use backoff_macros::retry;

use crate::{events, field};

struct Store<T>(T);

impl<T: Default> Store<T> {
    #[retry(using = "db")]
    fn save(&self) -> Result<(), ()> {
        Err(())
    }

    #[retry(policy = "db", max = 1, until = |_| false, cancel = std::future::ready(()))]
    fn open() -> Result<Self, ()> {
        Ok(Self(T::default()))
    }

    #[retry(fixed(delay = "1s"), max = 1)]
    fn ping() -> Result<(), ()> {
        Self::open_socket()
    }

    fn open_socket() -> Result<(), ()> {
        Err(())
    }
}

trait Flush {
    #[retry(using = "db")]
    fn flush(&self) -> Result<(), ()> {
        Err(())
    }
}

impl Flush for str {}

#[test]
fn a_method_names_its_type_and_its_function_is_as_before() {
    let saved = events(|| Store(1_u8).save());
    assert_eq!(field("function", &saved), ["events::self_type::save"; 2]);
    for events in [saved, events(Store::<u8>::open), events(Store::<u8>::ping)] {
        assert_eq!(field("self_type", &events), ["events::self_type::Store<u8>"; 2]);
    }
    assert_eq!(field("self_type", &events(|| "text".flush())), ["str"; 2]);
}

#[test]
fn a_free_function_has_none_though_an_item_inside_it_names_self() {
    #[retry(using = "db")]
    fn save() -> Result<(), ()> {
        struct Row;
        impl Row {
            fn find() -> Option<Self> {
                None
            }
        }
        Row::find().map(drop).ok_or(())
    }
    let events = events(save);
    assert_eq!((events.len(), field("self_type", &events)), (2, vec![]));
}
