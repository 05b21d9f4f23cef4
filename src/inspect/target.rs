//! A card, and the makers' rules for which code runs on it.

use std::fmt;
use std::str::FromStr;

use super::{InspectError, Service};
use crate::binary::{CodeKind, GpuCode};

/// The processors that each of LLVM's generic targets runs on.
const GENERIC: [(&str, &str); 6] = [
    ("gfx9-generic", "900 902 904 906 909 90c"),
    ("gfx9-4-generic", "940 941 942 950"),
    ("gfx10-1-generic", "1010 1011 1012 1013"),
    ("gfx10-3-generic", "1030 1031 1032 1033 1034 1035 1036"),
    ("gfx11-generic", "1100 1101 1102 1103 1150 1151 1152 1153"),
    ("gfx12-generic", "1200 1201"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GpuTarget {
    /// The compute capability: 89 for 8.9.
    Nvidia(u32),
    /// What follows `gfx`, and the features that the card is known to have on or off.
    Amd { processor: String, features: Vec<String> },
}

impl FromStr for GpuTarget {
    type Err = InspectError;

    /// Takes `sm_89`, `sm_90a`, `89`, `8.9`, `gfx1031` and `gfx90a:sramecc+:xnack-`.
    fn from_str(text: &str) -> Result<Self, InspectError> {
        let plain = text.trim().to_ascii_lowercase();
        let target = if let Some(rest) = plain.strip_prefix("gfx") {
            let mut parts = rest.split(':').map(str::to_owned);
            let (processor, features) = (parts.next().unwrap_or_default(), parts.collect::<Vec<_>>());
            let is_sound = (3..=4).contains(&processor.len())
                && processor.bytes().all(|byte| byte.is_ascii_hexdigit())
                && features.iter().all(|it| matches!(it.strip_suffix(['+', '-']), Some("xnack" | "sramecc")));
            is_sound.then_some(Self::Amd { processor, features })
        } else {
            let number = plain.strip_prefix("sm_").unwrap_or(&plain).replacen('.', "", 1);
            capability(&number).map(|(number, _)| number).filter(|number| (20..1000).contains(number)).map(Self::Nvidia)
        };
        target.ok_or_else(|| InspectError::BadTarget(text.to_owned()))
    }
}

impl fmt::Display for GpuTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia(number) => write!(f, "sm_{number}"),
            Self::Amd { processor, features } => {
                write!(f, "gfx{processor}")?;
                features.iter().try_for_each(|feature| write!(f, ":{feature}"))
            }
        }
    }
}

impl GpuTarget {
    /// What the card would run of `code`. `None` if all of it is for another maker's cards.
    pub(super) fn service<'a>(&self, code: impl IntoIterator<Item = &'a GpuCode>) -> Option<Service> {
        let is_nvidias = |code: &GpuCode| matches!(code.kind, CodeKind::Sass | CodeKind::Ptx | CodeKind::Lto);
        let own: Vec<_> = code.into_iter().filter(|code| is_nvidias(code) == matches!(self, Self::Nvidia(_))).collect();
        let is_native = |code: &GpuCode| matches!(code.kind, CodeKind::Sass | CodeKind::Amdgcn);
        let best = own.iter().filter_map(|code| Some((is_native(code), self.fit(code)?, *code))).max();
        (!own.is_empty()).then(|| match best {
            Some((true, _, code)) => Service::Native(code.target.clone()),
            Some((false, _, code)) => Service::CompiledOnLoad(code.target.clone()),
            None => Service::Unserved,
        })
    }

    /// Higher for code that is closer to the card; `None` for code that does not run on it.
    fn fit(&self, code: &GpuCode) -> Option<u32> {
        match self {
            &Self::Nvidia(card) => {
                let (number, suffix) = capability(code.target.split_once('_')?.1)?;
                let runs = match (code.kind, suffix) {
                    (CodeKind::Lto, _) => false,
                    (_, "a") => number == card,
                    (CodeKind::Ptx, "") => number <= card,
                    _ => number <= card && number / 10 == card / 10,
                };
                runs.then_some(number)
            }
            Self::Amd { .. } if code.kind == CodeKind::Spirv => Some(0),
            Self::Amd { processor, features } => {
                let mut parts = code.target.split(':');
                let name = parts.next()?;
                let same_feature = |a: &str, b: &str| a.strip_suffix(['+', '-']) == b.strip_suffix(['+', '-']);
                if parts.any(|wanted| features.iter().any(|has| has != wanted && same_feature(has, wanted))) {
                    return None;
                }
                let covers = |&(generic, members): &(&str, &str)| {
                    generic == name && members.split(' ').any(|it| it == processor)
                };
                if name.strip_prefix("gfx") == Some(processor) {
                    Some(1)
                } else {
                    GENERIC.iter().any(covers).then_some(0)
                }
            }
        }
    }
}

/// `90a` as its number and suffix.
fn capability(text: &str) -> Option<(u32, &str)> {
    let number = text.strip_suffix(['a', 'f']).unwrap_or(text);
    Some((number.parse().ok()?, &text[number.len()..]))
}
