//! Putting stand-ins in the place of secrets, wherever the program's variables could come from.
//!
//! This does not depend on whether the host can run the gateway, so no plan holds a secret's value.

use crate::context::Context;
use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// A shorter value would turn up inside other variables by chance.
const SHORTEST_SEARCHED: usize = 8;

/// A copy of `context` in whose variables each secret, under any name, has become its stand-in.
pub(crate) fn apply(context: &Context) -> Option<Context> {
    let secrets = context.stand_ins.iter().filter_map(|(name, stand_in)| {
        Some((context.variable(name)?.as_bytes(), stand_in.as_bytes()))
    });
    let mut secrets = Vec::from_iter(secrets);
    // One secret may be part of another, whose rest must not be left showing.
    secrets.sort_by_key(|(real, _)| Reverse(real.len()));
    let mut copy = (!secrets.is_empty()).then(|| context.clone())?;
    copy.erase_variables(|_| false);
    let variables = context.env.iter();
    (copy.env).extend(variables.map(|(name, value)| (name.clone(), replace(value, &secrets))));
    Some(copy)
}

/// It works in one pass, so that it leaves no copy of a secret in freed memory.
fn replace(value: &OsStr, secrets: &[(&[u8], &[u8])]) -> OsString {
    let (whole, mut out) = (value.as_bytes(), Vec::with_capacity(value.len()));
    // Where the secrets that have been found so far end. They may overlap.
    let mut hidden_until = 0;
    for (at, byte) in whole.iter().enumerate() {
        let starts_here = |real: &[u8]| match real.len() >= SHORTEST_SEARCHED {
            true => whole[at..].starts_with(real),
            false => at == 0 && whole == real,
        };
        match secrets.iter().find(|(real, _)| starts_here(real)) {
            Some((real, stand_in)) if at + real.len() > hidden_until => {
                hidden_until = at + real.len();
                out.extend(*stand_in);
            }
            _ if at >= hidden_until => out.push(*byte),
            _ => {}
        }
    }
    OsString::from_vec(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_nested_or_overlapping_secret_is_left() {
        let secrets: [(&[u8], &[u8]); 4] = [
            (b"12345678-abc", b"<long>"),
            (b"abc-87654321", b"<next>"),
            (b"12345678", b"<part>"),
            (b"pin", b"<short>"),
        ];
        for (value, expected) in [
            ("x12345678-abc;12345678", "x<long>;<part>"),
            ("12345678-abc-87654321!", "<long><next>!"),
            ("pin", "<short>"),
            ("spin", "spin"),
        ] {
            assert_eq!(replace(value.as_ref(), &secrets), expected);
        }
    }
}
