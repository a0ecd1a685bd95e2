//! The result of parsing bytes that may not all have arrived yet.

/// What a parser makes of the bytes so far.
#[derive(Debug, PartialEq)]
pub enum Parsed<T> {
    Done(T),
    Partial,
    Invalid,
}
