//! Bodies that are run once, whose effects must be the same in every build.

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[allow(unused_imports)]
use backoff_macros::retry;

use crate::Busy;
use crate::fields::field_names;

type Log = RefCell<Vec<&'static str>>;

/// Logs its name when it is dropped.
struct Noisy<'a>(&'static str, &'a Log);

impl Noisy<'_> {
    fn outcome(&self, fails: bool) -> Result<usize, Busy> {
        if fails { Err(Busy(1)) } else { Ok(self.0.len()) }
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

#[test]
fn temporaries_locals_and_arguments_are_dropped_in_order() {
    subject! {
        #[retry(max = 0)]
        fn drops(used: Noisy<'_>, _: Noisy<'_>, _unused: Noisy<'_>, fails: bool) -> Result<usize, Busy> {
            let log = used.1;
            let (_first, _second) = (Noisy("first", log), Noisy("second", log));
            let length = Noisy("statement", log).outcome(false)?;
            if let Ok(0) = Noisy("scrutinee", log).outcome(false) {
                unreachable!();
            } else {
                log.borrow_mut().push("else");
            }
            Ok(length + Noisy("tail", log).outcome(fails)?)
        }
    }
    for (fails, expected) in [(false, Ok(13)), (true, Err(Busy(1)))] {
        let log = Log::default();
        let [used, ignored, unused] = ["used", "ignored", "unused"].map(|name| Noisy(name, &log));
        assert_eq!(run!(drops(used, ignored, unused, fails)), expected);
        assert_eq!(
            log.take().join(" "),
            "statement scrutinee else tail second first unused ignored used"
        );
    }
}

#[test]
fn cfg_chooses_among_parameters() {
    subject! {
        #[retry(max = 0, clone(name, absent))]
        fn greet(
            #[cfg(false)] mut gone: u32,
            #[cfg(false)] absent: String,
            #[cfg(false)] out: &mut Vec<u8>,
            #[cfg(true)] out: &mut String,
            #[cfg(true)] name: String,
            #[cfg(false)] name: &mut u8,
            #[cfg_attr(true, cfg(false))] hidden: &mut u8,
            #[cfg_attr(all(), allow(unused), cfg_attr(all(), cfg(any())))] mut nested: u8,
            #[cfg_attr(false, cfg(false))] mark: &mut char,
        ) -> Result<String, Busy> {
            #[cfg(false)]
            let _ = (gone, absent, hidden, nested);
            out.push(std::mem::take(mark));
            Ok(name)
        }
    }
    let (mut out, mut mark) = (String::new(), '!');
    assert_eq!(run!(greet(&mut out, "ada".into(), &mut mark)), Ok("ada".into()));
    assert_eq!((&*out, mark), ("!", '\0'));
}

#[test]
fn cfg_chooses_among_locals_statements_returns_and_tails() {
    subject! {
        #[retry(max = 0)]
        fn choose(#[allow(unused_variables)] unused: &mut u8, early: bool) -> Result<u32, Busy> {
            #[cfg(true)]
            let mut total = 1;
            #[cfg(false)]
            let mut total = 2;
            #[cfg(false)]
            return Ok(*unused);
            #[cfg_attr(true, cfg(true))]
            {
                total += 10;
            }
            #[cfg(true)]
            if early {
                return Ok(total);
            }
            #[cfg(true)]
            {
                Ok(total + 100)
            }
            #[cfg(false)]
            {
                Ok(total + 200)
            }
        }
    }
    assert_eq!([run!(choose(&mut 0, true)), run!(choose(&mut 0, false))], [Ok(11), Ok(111)]);
}

#[derive(Clone, Debug)]
struct Client {
    open: bool,
    id: u32,
}

const OPEN: Client = Client { open: true, id: 7 };
const CLOSED: Client = Client { open: false, id: 7 };

/// It is generic, so it moves a `&mut` where another function would reborrow it.
fn consume(client: impl std::fmt::Debug) -> String {
    format!("{client:?}")
}

fn touch(client: &mut Client) {
    client.id += 1;
}

/// Stands for a macro that the attribute knows nothing of.
macro_rules! text_of {
    ($value:expr) => {
        format!("{} = {}", stringify!($value), $value)
    };
}

/// Each method may move `self` before its macros, which is when the attribute renames it.
impl Client {
    subject! {
        #[retry(max = 0)]
        fn ensures(&mut self) -> anyhow::Result<String> {
            if self.id == 0 {
                return Ok(consume(self));
            }
            anyhow::ensure!(self.open);
            Ok(consume(self))
        }
    }
    subject! {
        #[retry(max = 0)]
        fn asserts(&mut self) -> Result<String, Busy> {
            if self.id == 0 {
                return Ok(consume(self));
            }
            assert!(self.open && !matches!(self.id, 1 | 2),);
            Ok(consume(self))
        }
    }
    subject! {
        #[retry(max = 0)]
        fn formats(&mut self) -> Result<[String; 3], Busy> {
            if self.id == 0 {
                return Err(Busy(u32::from(consume(self).is_empty())));
            }
            let text = format!("{} {{self}}", stringify!(self.id));
            Ok([text, format!("{self:?} {}", self.id), consume(self)])
        }
    }
    subject! {
        #[retry(max = 0)]
        fn traces(&mut self) -> Result<String, Busy> {
            if self.id == 0 {
                return Ok(consume(self));
            }
            tracing::info!(?self, %self.id, self.open, own = self.id, "at {}", self.id);
            Ok(consume(self))
        }
    }
    subject! {
        #[retry(max = 0, clone(self))]
        fn cloned(mut self) -> anyhow::Result<[String; 3]> {
            self.id += 1;
            tracing::info!(?self, self.id);
            anyhow::ensure!(self.open);
            anyhow::ensure!(self.id == 8);
            Ok([text_of!(self.id), format!("{self:?}"), consume(self)])
        }
    }
}

#[test]
fn self_keeps_its_name_in_failed_conditions() {
    let error = run!({ CLOSED }.ensures()).unwrap_err();
    assert_eq!(error.to_string(), "Condition failed: `self.open`");
    let panic = catch_unwind(AssertUnwindSafe(|| run!({ CLOSED }.asserts()))).unwrap_err();
    let message = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
    assert_eq!(message, Some("assertion failed: self.open && !matches!(self.id, 1 | 2)"));
}

#[test]
fn self_keeps_its_name_in_strings_and_tracing_fields() {
    let texts = ["self.id {self}".into(), format!("{OPEN:?} 7"), format!("{OPEN:?}")];
    assert_eq!(run!({ OPEN }.formats()), Ok(texts));
    let names = field_names(|| run!({ OPEN }.traces()));
    assert_eq!(names, ["message", "self", "self.id", "self.open", "own"]);
}

#[test]
fn a_cloned_self_keeps_its_name_in_every_macro() {
    let changed = "Client { open: true, id: 8 }";
    assert_eq!(run!(OPEN.cloned()).unwrap(), ["self.id = 8", changed, changed]);
    assert_eq!(field_names(|| run!(OPEN.cloned())), ["self", "self.id"]);
    assert_eq!(run!(CLOSED.cloned()).unwrap_err().to_string(), "Condition failed: `self.open`");
    let error = run!(Client { id: 0, ..OPEN }.cloned()).unwrap_err();
    assert_eq!(error.to_string(), "Condition failed: `self.id == 8` (1 vs 8)");
}

#[test]
fn an_unknown_macro_sees_self_until_it_may_have_been_moved() {
    impl Client {
        subject! {
            #[retry(max = 0)]
            fn passed_then_used(&mut self) -> Result<String, Busy> {
                touch(self);
                Ok(text_of!(self.id))
            }
        }
        subject! {
            #[retry(max = 0)]
            fn reborrowed_by_hand(&mut self) -> Result<String, Busy> {
                let text = text_of!(self.id);
                Ok(text + &consume(&mut *self))
            }
        }
    }
    assert_eq!(run!({ OPEN }.passed_then_used()), Ok("self.id = 8".into()));
    assert_eq!(run!({ OPEN }.reborrowed_by_hand()), Ok(format!("self.id = 7{OPEN:?}")));
}

#[test]
fn a_mutable_self_may_be_moved_into_a_closure_or_shared() {
    impl Client {
        subject! {
            #[retry(max = 0)]
            fn moved(&mut self) -> Result<u32, Busy> {
                let mut next = move || {
                    self.id += 1;
                    self.id
                };
                Ok(next() + next())
            }
        }
        subject! {
            #[retry(max = 0)]
            fn shared(&mut self) -> Result<bool, Busy> {
                let has_id = |client: &Self, id: &u32| client.id == *id;
                let id = &self.id;
                Ok(has_id(self, id))
            }
        }
    }
    assert_eq!((run!({ OPEN }.moved()), run!({ OPEN }.shared())), (Ok(17), Ok(true)));
}

#[test]
fn a_macro_may_move_a_mutable_self_on_its_way_out() {
    impl Client {
        subject! {
            #[retry(max = 0)]
            fn leaves(&mut self) -> anyhow::Result<u32> {
                anyhow::ensure!(self.open, consume(self));
                Ok(self.id)
            }
        }
    }
    assert_eq!(run!({ OPEN }.leaves()).unwrap(), 7);
    assert_eq!(run!({ CLOSED }.leaves()).unwrap_err().to_string(), format!("{CLOSED:?}"));
}

#[test]
fn a_fragment_of_macro_rules_keeps_its_precedence() {
    macro_rules! with_fragments {
        ($sum:expr, $negative:expr, $range:expr, $bounds:ty) => {
            impl Client {
                subject! {
                    #[retry(max = 0)]
                    fn computes(&mut self) -> Result<String, Busy> {
                        let all = |client: &Self| [
                            $sum * 2, -$sum, $negative.abs(), $range.sum(), i32::from(client.open),
                        ];
                        let before = format!("{} {}", $sum * 2, $negative.abs());
                        let shown: &$bounds = &2;
                        Ok(format!(
                            "{before} {shown}; {:?} {} {} {}",
                            all(self), $sum * 2, $negative.abs(), $range.sum::<i32>(),
                        ))
                    }
                }
            }
        };
    }
    with_fragments!(1 + 2, -5_i32, 1..4_i32, dyn std::fmt::Display + Send);
    assert_eq!(run!({ OPEN }.computes()), Ok("6 5 2; [6, -3, 5, 6, 1] 6 5 6".into()));
}

#[test]
fn a_macro_gets_its_arguments_as_written() {
    subject! {
        #[retry(max = 0)]
        fn describe(number: u8) -> Result<(String, u32), Busy> {
            Ok((text_of!(number > 1 && !matches!(number, 2 | 3)), line!()))
        }
    }
    let (text, line) = run!(describe(4)).unwrap();
    assert_eq!((&*text, line), ("number > 1 && !matches!(number, 2 | 3) = true", line!() - 4));
}

/// The lints of this crate include `clippy::items_after_statements`.
#[test]
fn items_may_come_first_and_an_inner_attribute_applies() {
    subject! {
        #[retry(max = 0, clone(name))]
        fn measure(name: String, total: &mut usize) -> Result<usize, Busy> {
            #![allow(unused_variables)]
            use std::convert::identity;
            const EXTRA: usize = 1;
            fn length(name: String) -> usize {
                name.len()
            }
            let unused = ();
            *total += identity(length(name)) + EXTRA;
            Ok(*total)
        }
    }
    assert_eq!(run!(measure("ada".into(), &mut 10)), Ok(14));
}

#[test]
fn a_body_may_diverge_or_coerce_its_result() {
    subject! {
        #[retry(max = 0, clone(name))]
        fn returns(name: String) -> Result<Box<dyn std::fmt::Display>, Busy> {
            loop {
                if !name.is_empty() {
                    return Ok(Box::new(name));
                }
            }
        }
    }
    subject! {
        #[retry(max = 0, clone(name))]
        fn ends(name: String) -> Result<Box<dyn std::fmt::Display>, Busy> {
            Ok(Box::new(name))
        }
    }
    let results = [run!(returns("ada".into())), run!(ends("ada".into()))];
    assert_eq!(results.map(|name| name.unwrap().to_string()), ["ada"; 2]);
}
