//! One of the parts that a build's objects are divided into.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::report::{Message, message};

/// `3/8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    /// From 1.
    pub number: u16,
    pub count: u16,
}

impl Slice {
    /// The largest matrix that GitHub runs.
    pub const MOST: u16 = 256;

    pub fn all(count: u16) -> impl Iterator<Item = Self> {
        (1..=count).map(move |number| Self { number, count })
    }
}

impl FromStr for Slice {
    type Err = Message;

    fn from_str(text: &str) -> Result<Self, Message> {
        let parse = |(number, count): (&str, &str)| {
            Some(Self { number: number.trim().parse().ok()?, count: count.trim().parse().ok()? })
        };
        let is_valid = |slice: &Self| (1..=slice.count).contains(&slice.number) && slice.count <= Self::MOST;
        text.split_once('/').and_then(parse).filter(is_valid).ok_or_else(|| {
            message!("expected I/N, such as 3/8").hint(format!("I counts from 1 to N, and N is at most {}", Self::MOST))
        })
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

#[test]
fn a_slice_counts_from_one() {
    assert_eq!(" 3 / 8".parse(), Ok(Slice { number: 3, count: 8 }));
    for wrong in ["0/8", "9/8", "3", "1/0", "1/257", "-1/2", "1/2/3", ""] {
        assert!(wrong.parse::<Slice>().is_err(), "{wrong}");
    }
}
