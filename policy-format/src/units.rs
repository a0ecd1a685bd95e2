//! Sizes and durations, such as `4GiB` and `30m`.

/// Names with their multiples, largest first.
pub type Units = &'static [(&'static str, u64)];

pub const BYTES: Units = &[
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1_000),
    ("B", 1),
];

pub const MILLISECONDS: Units = &[
    ("d", 86_400_000),
    ("h", 3_600_000),
    ("m", 60_000),
    ("s", 1_000),
    ("ms", 1),
];

/// Adds up terms such as `1.5GiB` or `1h30m`.
pub fn parse(text: &str, units: Units) -> Result<u64, String> {
    let mut total = 0;
    let mut rest = text.trim();
    loop {
        let (amount, after) = term(rest, units).ok_or_else(|| {
            let names: Vec<_> = units.iter().rev().map(|(name, _)| *name).collect();
            format!("write a number and a unit: {}", names.join(", "))
        })?;
        total = amount.saturating_add(total);
        rest = after.trim_start();
        if rest.is_empty() {
            return Ok(total);
        }
    }
}

fn term(text: &str, units: Units) -> Option<(u64, &str)> {
    let (number, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let rest = rest.trim_start();
    let (unit, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_alphabetic).count());
    let (_, multiple) = units.iter().find(|u| u.0.eq_ignore_ascii_case(unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = [whole, fraction].concat().parse().ok()?;
    let divisor = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    let amount = u128::from(digits) * u128::from(*multiple) / divisor;
    Some((amount.try_into().unwrap_or(u64::MAX), rest))
}

/// `amount` in the largest unit that divides it.
pub fn print(amount: u64, units: Units) -> String {
    let unit = units.iter().find(|unit| amount.is_multiple_of(unit.1));
    let (name, multiple) = unit.expect("the last unit is 1");
    format!("{}{name}", amount / multiple)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_write_them() {
        assert_eq!(parse("1.5 gib", BYTES), Ok(3 << 29));
        assert_eq!(parse("4GB", BYTES), Ok(4_000_000_000));
        assert_eq!(parse("1h 30m", MILLISECONDS), Ok(5_400_000));
        assert_eq!(print(5_400_000, MILLISECONDS), "90m");
    }

    #[test]
    fn an_unclear_amount_is_an_error() {
        for text in ["", "4", "4G", "GiB", "-1B", "1,5GiB", "1.2.3B", "1h"] {
            assert!(parse(text, BYTES).is_err(), "{text}");
        }
    }
}
