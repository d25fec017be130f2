//! The fields of a limit, as a store's text has them.

use std::time::Duration;

pub(in crate::destination) const LARGEST: f64 = 1e15;

/// A field that can be written as a number from -1 to [`LARGEST`].
pub(in crate::destination) trait Number {
    fn get(&self) -> f64;
    fn set(&mut self, number: f64);
}

macro_rules! numbers {
    ($($type:ty: $get:expr, $set:expr;)*) => {$(
        impl Number for $type {
            fn get(&self) -> f64 {
                $get(*self).clamp(0.0, LARGEST)
            }

            fn set(&mut self, number: f64) {
                *self = $set(number.max(0.0));
            }
        }
    )*};
}

numbers! {
    f64: f64::from, f64::from;
    u32: f64::from, |number| number as u32;
    bool: f64::from, |number| number > 0.0;
    Duration: |time: Duration| time.as_secs_f64(), Duration::from_secs_f64;
}

impl<T: Number + Default> Number for Option<T> {
    fn get(&self) -> f64 {
        self.as_ref().map_or(-1.0, T::get)
    }

    fn set(&mut self, number: f64) {
        *self = (number >= 0.0).then(T::default);
        self.iter_mut().for_each(|field| field.set(number));
    }
}
